"""A table of masks on the worker's device, and the messages that keep it in step with the scheduler."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from ..matching.bitmasks import stacked


class Update(NamedTuple):
    """One step: the masks that the table lacks go in from row `first` on, and `rows` says which mask each row uses."""

    serial: int
    capacity: int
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
        self._unconstrained = b"\xff" * 4 * words
        self._rows: dict[bytes, int] = {self._unconstrained: -1}

    def update(self, masks: list[bytes]) -> Update:
        fresh = [mask for mask in dict.fromkeys(masks) if mask not in self._rows]
        if len(self._rows) - 1 + len(fresh) > self.capacity:
            self._rows = {self._unconstrained: -1}
            fresh = [mask for mask in dict.fromkeys(masks) if mask not in self._rows]
        first = len(self._rows) - 1
        self._rows.update(zip(fresh, range(first, self.capacity), strict=False))
        self.serial += 1
        rows = np.array([self._rows[mask] for mask in masks], np.int32)
        return Update(self.serial, self.capacity, first, stacked(fresh) if fresh else self._none, rows)


class Table:
    def __init__(self, device: torch.device) -> None:
        self.device, self.serial = device, 0
        self.masks = torch.empty((0, 0), dtype=torch.int32)

    def receive(self, update: Update) -> None:
        if update.serial != self.serial + 1:
            raise RuntimeError(f"the mask table got update {update.serial} after {self.serial}, so it may be stale")
        self.serial = update.serial
        if not len(self.masks):
            self.masks = torch.zeros((update.capacity, update.fresh.shape[1]), dtype=torch.int32, device=self.device)
        if len(update.fresh):
            self.masks[update.first : update.first + len(update.fresh)].copy_(
                self.staged(update.fresh), non_blocking=True
            )

    def staged(self, array: npt.NDArray[np.int32]) -> torch.Tensor:
        """A copy in memory that the device can read while the host goes on."""
        tensor = torch.empty(array.shape, dtype=torch.int32, pin_memory=self.device.type == "cuda")
        tensor.numpy()[...] = array
        return tensor

    def dense(self, rows: npt.NDArray[np.int32]) -> npt.NDArray[np.int32]:
        """For a worker that applies masks its own way."""
        masks: npt.NDArray[np.int32] = self.masks.numpy()[rows]
        masks[rows < 0] = -1
        return masks
