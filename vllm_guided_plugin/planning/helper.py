"""The main loop of a helper process."""

import fcntl
import gc
import os
import pickle
import resource
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from typing import NamedTuple

from ..constraint import Constraint
from ..errors import ConstraintError, EngineError
from ..language.arena import PERMANENT, Arena, current_arena
from ..log import traceback_of
from . import probing
from .languages import json_prelude
from .routing import make_plan

# Sent in the middle of a job that has to import an engine, which is not its constraint's fault.
IMPORTING = "importing"
# Sent before a reply after which the helper empties its caches, so that the next job goes to another one.
TIDYING = "tidying"
_FRAMES_PER_LEVEL = 30
_MOST_NODES = 60_000
_WARM_UP = '{"properties": {"a": {"type": "string", "format": "date-time"}, "b": {"format": "uri"}, "c": {}}}'
# A mask that is being probed may take this many times a step's limit before it is taken to hang.
_PATIENCE = 2


class Probing(NamedTuple):
    """Sent before a mask that may not return, in which case SIGPROF ends the helper."""

    engine: str


class Failure(NamedTuple):
    """The reply to a job that ran out of memory or, with a traceback, into a bug."""

    traceback: str | None


def main(channel_fd: int, lifeline_fd: int) -> None:
    # When the parent's end of the lifeline closes, SIGIO ends this process, even deep in native code.
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline_fd, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline_fd, fcntl.F_SETFL, os.O_ASYNC)
    channel = Connection(channel_fd)
    vocabulary, settings = channel.recv()
    _limit(resource.RLIMIT_DATA, settings.helper_memory_mb << 20)
    # Half the usual stack, so that a grammar which compiles here cannot overflow the engine core's.
    _limit(resource.RLIMIT_STACK, 4 << 20)
    _limit(resource.RLIMIT_CORE, 0)
    sys.setrecursionlimit(max(1000, _FRAMES_PER_LEVEL * settings.max_nesting))
    arena = current_arena()
    json_prelude()
    common_nodes = dict(arena.nodes)
    make_plan(vocabulary, settings, Constraint("json", _WARM_UP))
    # Nodes remember their derivatives, so each `cache_salt` has nodes of its own.
    salted: dict[str, Arena] = defaultdict(partial(Arena, PERMANENT | common_nodes))
    gc.freeze()
    gc.disable()
    channel.send(None)
    sys.meta_path.insert(0, _LightXgrammar(channel))
    probing.watchdog = partial(_watchdog, channel, _PATIENCE * settings.max_step_seconds)
    while True:
        job, arguments, salt = channel.recv()
        try:
            with arena if salt is None else salted[salt]:
                reply = job(vocabulary, settings, *arguments)
        except (ConstraintError, EngineError) as error:
            reply = error.with_traceback(None)
        except RecursionError:
            reply = settings.exceeded("max_nesting", "references or rules are nested too deeply")
        except MemoryError:
            reply = Failure(None)
        except Exception as error:
            reply = Failure(traceback_of(error))
        if is_full := sum([1 + len(each.nodes) for each in (arena, *salted.values())]) > _MOST_NODES:
            channel.send(TIDYING)
        channel.send_bytes(pickle.dumps(reply))
        del reply
        # Collected between jobs, when nobody is waiting.
        gc.collect(0)
        if is_full:
            for each in (arena, *salted.values()):
                each.empty()
            salted.clear()
            arena.nodes.update(common_nodes)
            gc.collect()


@contextmanager
def _watchdog(channel: Connection, seconds: float, engine: str) -> Iterator[None]:
    channel.send(Probing(engine))
    signal.setitimer(signal.ITIMER_PROF, min(seconds, 1e6))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class _LightXgrammar:
    """xgrammar imports torch and transformers for things that compiling never uses, at a cost of 4 s and 500 MB."""

    def __init__(self, channel: Connection) -> None:
        self.channel = channel

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "xgrammar":
            from unittest.mock import MagicMock

            self.channel.send(IMPORTING)
            sys.modules["torch"] = None  # type: ignore[assignment]
            import_module("tvm_ffi")
            sys.modules.update(torch=MagicMock(), transformers=MagicMock())


def _limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (value if hard == resource.RLIM_INFINITY else min(value, hard), hard))
