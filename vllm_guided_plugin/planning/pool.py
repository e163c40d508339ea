"""Helper processes: the only bound on an engine's time and memory that holds is a process that can be killed."""

import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from enum import Enum, auto
from multiprocessing import Pipe
from typing import Any

import psutil

from ..errors import INTERNAL_ERROR, ConstraintError, EngineError, OverloadedError, TimingError, printable
from ..log import logger
from ..settings import Settings
from ..vocabulary import Vocabulary
from .helper import IMPORTING, TIDYING, Failure, Probing
from .turns import Turn, Turns

# In CPU seconds: a job that takes longer is a slow one. One of this many characters is taken to be.
_QUICK_SECONDS, _QUICK_SIZE = 1.0, 100_000
_POLL_SECONDS = 0.05
_START_SECONDS = 120.0
_IMPORT_SECONDS = 8.0
# A helper that gets no CPU at all for this long, or for `max_seconds`, has stalled, and its job is not to blame.
_STALLED_SECONDS = 5.0
# How many helpers one job may lose. After one crash it may have been an earlier job that had spoilt the helper.
_MOST_LOST, _MOST_CRASHES = 3, 2
_FROM_OUTSIDE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:];"
    "from vllm_guided_plugin.planning.helper import main; main(int(sys.argv[1]), int(sys.argv[2]))"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class PassingError(ConstraintError):
    """A refusal for memory, a crash or a bug, which the same constraint may not meet again."""

    def __init__(self, error: ConstraintError) -> None:
        super().__init__(error.cause, error.reason, error.place)


class _Interruption(Enum):
    """Why a helper gave no reply, where it is worth trying another."""

    TOO_SLOW_FOR_ITS_TURN = auto()
    LOST = auto()
    CRASHED = auto()


class HungEngineError(EngineError):
    """An engine did not return from a mask while it was being probed."""

    def __init__(self, engine: str) -> None:
        super().__init__("its masks would take too long")
        self.engine = engine


class _Helper:
    def __init__(self, greeting: bytes, seconds: float) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        self.channel, theirs = Pipe()
        lifeline, self._lifeline = Pipe(duplex=False)
        shared = [theirs.fileno(), lifeline.fileno()]
        # Not `multiprocessing`: it would fork the server, or run the user's main module again.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, *map(str, shared), *sys.path],
            pass_fds=shared,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self._stderr,
            env=os.environ | _ONE_THREAD | {"CUDA_VISIBLE_DEVICES": ""},
            process_group=0,
        )
        theirs.close()
        lifeline.close()
        self.readable = select.poll()
        self.readable.register(self.channel, select.POLLIN)
        self.ready = threading.Event()
        self.is_busy = self.is_tidying = False
        self.probing = ""
        threading.Thread(target=self._greet, args=(greeting, seconds), daemon=True).start()

    def _greet(self, greeting: bytes, seconds: float) -> None:
        try:
            self.channel.send_bytes(greeting)
            self.channel.recv()
            # A message that is larger than the socket's buffer must not wait for ever on a stalled helper.
            with socket.fromfd(self.channel.fileno(), socket.AF_UNIX, socket.SOCK_STREAM) as ours:
                for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
                    ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", int(min(seconds, 1e6)) + 1, 0))
        except (EOFError, OSError, TypeError):
            self.process.kill()
        self.ready.set()

    def cpu_seconds(self) -> float:
        try:
            return sum(psutil.Process(self.process.pid).cpu_times()[:2])
        except psutil.Error:
            return 0.0

    def last_words(self) -> str:
        self._stderr.seek(max(0, os.fstat(self._stderr.fileno()).st_size - 2000))
        return self._stderr.read().decode(errors="replace").strip()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Pool:
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self.settings = settings
        self.restarts = 0
        self._greeting = pickle.dumps((vocabulary, settings))
        self._lock = threading.Lock()
        self._idle: list[_Helper] = []
        self._all: set[_Helper] = set()
        self._turns = Turns(settings.helpers)
        self.close = weakref.finalize(self, _kill_all, self._all, os.getpid())

    def start(self) -> None:
        """Have a helper ready before it is needed."""
        with self._lock:
            if not self._idle and len(self._all) < self.settings.helpers:
                self._idle.append(self._spawn())

    def process_ids(self) -> list[int]:
        with self._lock:
            return [helper.process.pid for helper in self._all]

    def run(
        self,
        job: Callable[..., Any],
        *arguments: Any,
        size: int = 0,
        is_slow: bool = False,
        salt: str | None = None,
        cancelled: threading.Event | None = None,
    ) -> Any:
        """`job(vocabulary, settings, *arguments)` in a helper, on the caches of `salt`. Its error is raised here.

        `size` is that of its input in characters, and with `is_slow` it is known to take long.
        """
        message, cancelled = pickle.dumps((job, arguments, salt)), cancelled or threading.Event()
        turn, interruptions = Turn.of(size, is_slow=is_slow or size > _QUICK_SIZE), Counter[_Interruption]()
        while isinstance(reply := self._attempt(message, turn, cancelled), _Interruption):
            interruptions[reply] += 1
            turn.is_slow = turn.is_slow or reply is _Interruption.TOO_SLOW_FOR_ITS_TURN
            if interruptions[_Interruption.CRASHED] == _MOST_CRASHES:
                raise PassingError(ConstraintError("limit", "planning crashed; the server's log has more"))
            if interruptions[_Interruption.LOST] == _MOST_LOST:
                raise OverloadedError("the helper processes are being killed, or get no time to run")
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _attempt(self, message: bytes, turn: Turn, cancelled: threading.Event) -> Any:
        """The reply, an error, or an `_Interruption`."""
        self._turns.wait(turn, cancelled)
        helper = None
        try:
            if cancelled.is_set():
                raise CancelledError
            helper = self._take()
            helper.is_busy = True
            helper.channel.send_bytes(message)
            return self._reply(helper, turn, cancelled)
        except BlockingIOError:
            return self._stalled()
        except (EOFError, OSError):
            return self._crash(helper)
        finally:
            if helper is not None:
                self._give_back(helper)
            self._turns.release(turn)

    def _reply(self, helper: _Helper, turn: Turn, cancelled: threading.Event) -> Any:
        """Time is the helper's CPU time, so that a busy machine changes no result."""
        started, used, excused, last_ran = None, 0.0, 0.0, time.monotonic()
        while not cancelled.is_set():
            if helper.readable.poll(1000 * _POLL_SECONDS):
                if (reply := helper.channel.recv()) == IMPORTING:
                    excused += _IMPORT_SECONDS
                elif reply == TIDYING:
                    helper.is_tidying = True
                elif isinstance(reply, Probing):
                    helper.probing = reply.engine
                else:
                    helper.is_busy = False
                    return self._failure(reply) if isinstance(reply, Failure) else reply
            # Most jobs are over before the first look at the clock.
            now = helper.cpu_seconds()
            if started is None or now - started > used:
                started = now if started is None else started
                used, last_ran = now - started, time.monotonic()
            elif time.monotonic() - last_ran > min(_STALLED_SECONDS, max(1, self.settings.max_seconds)):
                return self._stalled()
            if used > self.settings.max_seconds + excused:
                return TimingError(self.settings.exceeded("max_seconds", "planning takes too long"))
            if used > _QUICK_SECONDS and not self._turns.go_on_as_slow(turn):
                return _Interruption.TOO_SLOW_FOR_ITS_TURN
        raise CancelledError

    def _crash(self, helper: _Helper | None) -> Exception | _Interruption:
        if helper is None:
            return OverloadedError("a helper process could not be started")
        status = helper.process.wait()
        if status == -signal.SIGPROF:
            return HungEngineError(helper.probing)
        ending = signal.Signals(-status).name if status < 0 else f"status {status}"
        logger.warning("A planning helper ended with %s. %s", ending, printable(words := helper.last_words()))
        # Rust and C++ abort when an allocation fails, and say why only here.
        if "memory allocation" in words or "bad_alloc" in words or "MemoryError" in words:
            return self._failure(Failure(None))
        return _Interruption.LOST if status in _FROM_OUTSIDE else _Interruption.CRASHED

    def _failure(self, failure: Failure) -> Exception:
        if failure.traceback is None:
            return PassingError(self.settings.exceeded("helper_memory_mb", "planning needs too much memory"))
        logger.error("Planning ran into a bug in vllm-guided-plugin.\n%s", failure.traceback)
        return PassingError(ConstraintError("internal", INTERNAL_ERROR))

    def _stalled(self) -> _Interruption:
        logger.warning("A planning helper stalled, and is replaced.")
        return _Interruption.LOST

    def _take(self) -> _Helper:
        """The most recently used helper, whose caches are warm."""
        for _ in range(self.settings.helpers + 1):
            with self._lock:
                helper = self._idle.pop() if self._idle else self._spawn()
            self.start()
            if helper.ready.wait(_START_SECONDS) and helper.process.poll() is None:
                return helper
            logger.error("A planning helper did not start. %s", helper.last_words())
            helper.is_busy = True
            self._give_back(helper)
        raise OverloadedError("no helper process could be started")

    def _spawn(self) -> _Helper:
        self._all.add(helper := _Helper(self._greeting, self.settings.max_seconds))
        return helper

    def _give_back(self, helper: _Helper) -> None:
        """One that has not finished its job is replaced."""
        if helper.is_busy:
            helper.kill()
        with self._lock:
            if not helper.is_busy:
                self._idle.insert(0 if helper.is_tidying else len(self._idle), helper)
                helper.is_tidying = False
                return
            self._all.discard(helper)
            self.restarts += 1
        self.start()


def _kill_all(helpers: set[_Helper], owner: int) -> None:
    for helper in list(helpers) if os.getpid() == owner else ():
        helper.kill()
