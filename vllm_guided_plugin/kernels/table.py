"""A table of masks on the worker's device, and the messages that keep it in step with the scheduler."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from ..bitmasks import Mask, stacked
from .apply import apply_masks


class Update(NamedTuple):
    """One step: the masks that the table lacks go in from row `first` on, and `rows` says which mask each row uses."""

    serial: int
    first: int
    fresh: npt.NDArray[np.int32]
    rows: npt.NDArray[np.int32]


class Sender:
    """Rows fill in order. When they run out, the table starts over with the masks of the current step.

    That is safe under async scheduling, because a worker writes and reads its table on one stream, in order.
    """

    def __init__(self, capacity: int, words: int) -> None:
        self.capacity, self.serial = capacity, 0
        self._none = np.zeros((0, words), np.int32)
        self._unconstrained = Mask(b"\xff" * 4 * words)
        self._rows: dict[Mask, int] = {self._unconstrained: -1}

    def update(self, masks: list[Mask]) -> Update:
        fresh = [mask for mask in dict.fromkeys(masks) if mask not in self._rows]
        if len(self._rows) - 1 + len(fresh) > self.capacity:
            self._rows = {self._unconstrained: -1}
            fresh = [mask for mask in dict.fromkeys(masks) if mask not in self._rows]
        first = len(self._rows) - 1
        self._rows.update(zip(fresh, range(first, self.capacity), strict=False))
        self.serial += 1
        rows = np.array([self._rows[mask] for mask in masks], np.int32)
        return Update(self.serial, first, stacked([mask.dense() for mask in fresh]) if fresh else self._none, rows)


class Table:
    """The masks that a `Sender` has sent, on a worker's device."""

    def __init__(self, capacity: int, words: int, device: torch.device) -> None:
        self.serial = 0
        self.masks = torch.zeros((capacity, words), dtype=torch.int32, device=device)

    def receive(self, update: Update) -> "RowNumbers":
        if update.serial != self.serial + 1:
            raise RuntimeError(f"the mask table got update {update.serial} after {self.serial}, so it may be stale")
        self.serial = update.serial
        if len(update.fresh):
            self.masks[update.first : update.first + len(update.fresh)].copy_(
                self.staged(update.fresh), non_blocking=True
            )
        return self.numbered(update.rows)

    def numbered(self, rows: npt.NDArray[np.int32]) -> "RowNumbers":
        """These rows of the table, of which -1 allows every token."""
        numbers = rows[:, None].view(RowNumbers)
        numbers.table = self
        return numbers

    def staged(self, array: npt.NDArray[np.int32]) -> torch.Tensor:
        """A copy in memory that the device can read while the host goes on."""
        tensor = torch.empty(array.shape, dtype=torch.int32, pin_memory=self.masks.is_cuda)
        tensor.numpy()[...] = array
        return tensor


class RowNumbers(np.ndarray):
    """One step's rows of a `Table`. It takes the place of the masks, as one column, so that vLLM can slice it."""

    table: Table

    def __array_finalize__(self, source: Any) -> None:
        self.table = getattr(source, "table", None)  # type: ignore[assignment]

    def apply(self, logits: torch.Tensor, request_ids: list[str], batch_ids: list[str], starts: torch.Tensor) -> None:
        """`batch_ids` are the requests in the order of `starts`, with and without a constraint."""
        blocks = np.asarray(self).reshape(len(request_ids), -1)
        order = {id: index for index, id in enumerate(batch_ids)}
        rows = np.full((len(batch_ids), blocks.shape[1]), -1, np.int32)
        rows[[order[id] for id in request_ids]] = blocks
        apply_masks(logits, self.table.masks, self.table.staged(rows).to(logits.device, non_blocking=True), starts)

    def dense(self) -> npt.NDArray[np.int32]:
        """The masks themselves, for a worker that applies them its own way."""
        rows = np.asarray(self)[:, 0]
        masks: npt.NDArray[np.int32] = self.table.masks.cpu().numpy()[rows]
        masks[rows < 0] = -1
        return masks
