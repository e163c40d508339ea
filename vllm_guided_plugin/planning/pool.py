"""Helper processes: the only bound on an engine's time and memory that holds is a process that can be killed."""

import os
import pickle
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError
from multiprocessing import Pipe
from typing import Any

import psutil

from ..errors import INTERNAL_ERROR, ConstraintError, EngineError, OverloadedError, printable
from ..log import logger
from ..settings import Settings
from ..vocabulary import Vocabulary
from .helper import IMPORTING, TIDYING, Failure, Probing

# A job that takes longer is a slow one. Slow jobs never hold every helper.
_QUICK_SECONDS = 1.0
_POLL_SECONDS = 0.05
_START_SECONDS = 60.0
_IMPORT_SECONDS = 8.0
# A helper that got less than this share of the CPU before its time ran out was stalled, and its job is not to blame.
_STALLED = 0.05
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:];"
    "from vllm_guided_plugin.planning.helper import main; main(int(sys.argv[1]), int(sys.argv[2]))"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class PassingError(ConstraintError):
    """A refusal for time, memory, a crash or a bug, which the same constraint may not meet again."""

    def __init__(self, error: ConstraintError) -> None:
        super().__init__(error.cause, error.reason, error.place)


class CrashError(PassingError):
    """The helper may have been killed from outside, so one crash is not held against the constraint."""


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
        self.ready = threading.Event()
        self.is_tidying = False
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
        self._slots = threading.Semaphore(settings.helpers)
        self._slow_slots = threading.Semaphore(max(1, settings.helpers - 1))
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
        salt: str | None = None,
        cancelled: threading.Event | None = None,
    ) -> Any:
        """`job(vocabulary, settings, *arguments)` in a helper, on the caches of `salt`. Its error is raised here."""
        message, cancelled = pickle.dumps((job, arguments, salt)), cancelled or threading.Event()
        reply = self._attempt(message, cancelled, is_slow=False)
        if reply is None:
            _acquire(self._slow_slots, cancelled)
            try:
                reply = self._attempt(message, cancelled, is_slow=True)
            finally:
                self._slow_slots.release()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _attempt(self, message: bytes, cancelled: threading.Event, is_slow: bool) -> Any:
        """None if the job turned out slow while the slow lane was full, or the helper stalled or died unasked."""
        _acquire(self._slots, cancelled)
        helper, answered, took_slow_slot = None, False, False
        try:
            helper = self._take()
            started, allowed, cpu_before = time.monotonic(), self.settings.max_seconds, None
            helper.channel.send_bytes(message)
            while True:
                if helper.channel.poll(_POLL_SECONDS):
                    if (reply := helper.channel.recv()) == IMPORTING:
                        allowed += _IMPORT_SECONDS
                    elif reply == TIDYING:
                        helper.is_tidying = True
                    elif isinstance(reply, Probing):
                        helper.probing = reply.engine
                    else:
                        answered = True
                        return self._failure(reply) if isinstance(reply, Failure) else reply
                elif cpu_before is None:
                    cpu_before = helper.cpu_seconds()
                elapsed = time.monotonic() - started
                if cancelled.is_set():
                    raise CancelledError
                if elapsed > allowed:
                    if cpu_before is not None and helper.cpu_seconds() - cpu_before < _STALLED * (elapsed - 0.2):
                        return self._stalled(is_slow)
                    return PassingError(self.settings.exceeded("max_seconds", "planning takes too long"))
                if elapsed > _QUICK_SECONDS and not (is_slow or took_slow_slot):
                    took_slow_slot = self._slow_slots.acquire(blocking=False)
                    if not took_slow_slot:
                        return None
        except BlockingIOError:
            return self._stalled(is_slow)
        except (BrokenPipeError, ConnectionResetError):
            return self._crash(helper) if is_slow else None
        except (EOFError, OSError):
            return self._crash(helper)
        finally:
            if helper is not None:
                self._give_back(helper, answered)
            self._slots.release()
            if took_slow_slot:
                self._slow_slots.release()

    def _crash(self, helper: _Helper | None) -> Exception:
        if helper is None:
            return OverloadedError("a helper process could not be started")
        status = helper.process.wait()
        if status == -signal.SIGPROF:
            return HungEngineError(helper.probing)
        ending = signal.Signals(-status).name if status < 0 else f"status {status}"
        logger.warning("A planning helper ended with %s. %s", ending, printable(words := helper.last_words()))
        if "memory allocation" in words or "bad_alloc" in words or "MemoryError" in words:
            return self._failure(Failure(None))
        return CrashError(ConstraintError("limit", f"planning crashed ({ending}); the server's log has more"))

    def _failure(self, failure: Failure) -> Exception:
        if failure.traceback is None:
            return PassingError(self.settings.exceeded("helper_memory_mb", "planning needs too much memory"))
        logger.error("Planning ran into a bug in vllm-guided-plugin.\n%s", failure.traceback)
        return PassingError(ConstraintError("internal", INTERNAL_ERROR))

    def _stalled(self, is_second_try: bool) -> Exception | None:
        logger.warning("A planning helper stalled, and is replaced.")
        return OverloadedError("the helper processes get no time to run") if is_second_try else None

    def _take(self) -> _Helper:
        """The most recently used helper, whose caches are warm."""
        for _ in range(self.settings.helpers + 1):
            with self._lock:
                helper = self._idle.pop() if self._idle else self._spawn()
            self.start()
            if helper.ready.wait(_START_SECONDS) and helper.process.poll() is None:
                return helper
            logger.error("A planning helper did not start. %s", helper.last_words())
            self._give_back(helper, False)
        raise OverloadedError("no helper process could be started")

    def _spawn(self) -> _Helper:
        self._all.add(helper := _Helper(self._greeting, self.settings.max_seconds))
        return helper

    def _give_back(self, helper: _Helper, is_usable: bool) -> None:
        if not is_usable:
            helper.kill()
        with self._lock:
            if is_usable:
                self._idle.insert(0 if helper.is_tidying else len(self._idle), helper)
                helper.is_tidying = False
                return
            self._all.discard(helper)
            self.restarts += 1
        self.start()


def _acquire(slots: threading.Semaphore, cancelled: threading.Event) -> None:
    while not slots.acquire(timeout=_POLL_SECONDS):
        if cancelled.is_set():
            raise CancelledError


def _kill_all(helpers: set[_Helper], owner: int) -> None:
    for helper in list(helpers) if os.getpid() == owner else ():
        helper.kill()
