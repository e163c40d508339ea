"""One planner for each tokenizer in a process, shared by the front end and, if it lives here too, the engine core."""

import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from ..constraint import Constraint
from ..errors import ConstraintError
from ..params import to_constraint
from ..plan import Plan
from ..planning import Planner
from ..request.files import KIND_OF_SUFFIX, read_file
from ..settings import flag
from ..vocabulary import Vocabulary
from .engine_args import settings_of

SCORES_OPTION = "guided_scores"

_planners: LRUCache[object, Planner] = LRUCache(4)
_lock = threading.Lock()
# A forked child must not talk to its parent's helpers.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=lambda: _start_afresh())


def _start_afresh() -> None:
    _planners.clear()
    _lock.release()


def all_planners() -> list[Planner]:
    with _lock:
        return list(_planners.values())


def planner_for(model_config: Any, structured_outputs_config: Any, tokenizer: Any) -> Planner:
    settings, size = settings_of(structured_outputs_config), model_config.get_vocab_size()
    key = model_config.tokenizer, model_config.tokenizer_mode, model_config.tokenizer_revision, size, settings
    with _lock:
        planner = _planners.get(key)
    if planner is None:
        planner = Planner(_vocabulary(tokenizer, size), settings)
        with _lock:
            planner = _planners.setdefault(key, planner)
    return planner


def served_constraint(outputs: Any, options: dict[str, Any], config: Any, salt: str | None = None) -> Constraint:
    """From a request's parameters and the server's `StructuredOutputsConfig`."""
    constraint = to_constraint(outputs, options, settings_of(config))
    return constraint if salt is None else replace(constraint, salt=salt)


def options_of(params: Any) -> dict[str, Any]:
    """The options of a request, from its `SamplingParams`."""
    options = params.extra_args or {}
    return options | {"guided_finish": "cut"} if is_prefill_only(params) else options


def wants_scores(params: Any) -> bool:
    """Whether a request asks for them, from its sampling parameters, its pooling parameters or None."""
    options = getattr(params, "extra_args", None)
    return bool(options and options.get(SCORES_OPTION)) and not is_prefill_only(params)


def is_prefill_only(params: Any) -> bool:
    """A prefill node's one token is thrown away. The node that decodes has the real budget."""
    transfer = (params.extra_args or {}).get("kv_transfer_params")
    return isinstance(transfer, dict) and bool(transfer.get("do_remote_decode"))


def _vocabulary(tokenizer: Any, size: int) -> Vocabulary:
    """A model's own code can make a tokenizer of any shape. That must cost only the requests with a constraint."""
    try:
        return Vocabulary.of(tokenizer, size)
    except ConstraintError:
        raise
    except Exception as error:
        raise ConstraintError("unsupported", f"the tokenizer's vocabulary cannot be read: {error!r}") from error


def preloaded(planner: Planner, config: Any) -> Iterator[Plan]:
    """A file that cannot be served stops start-up, which is when its author is looking."""
    settings = planner.settings
    if not settings.preload:
        return
    if not Path(settings.preload).is_dir():
        raise ValueError(f"{flag('preload')}: {settings.preload} is not a folder")
    for path in sorted(Path(settings.preload).rglob("*")):
        if path.suffix.lower() in KIND_OF_SUFFIX and path.is_file() and not path.name.startswith("."):
            try:
                for asked in read_file(path, settings).values():
                    yield planner.preload(served_constraint(asked.params, asked.options, config))
            except ConstraintError as error:
                raise ValueError(f"{flag('preload')}: {path}: {error}") from None
