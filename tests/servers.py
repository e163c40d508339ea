"""A real `vllm serve` on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from support import MODEL

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
# The environment for vLLM's own GPU model runner, on a CPU.
REAL_RUNNER = {
    "PYTHONPATH": str(Path(__file__).parent / "real_runner" / "device"),
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
    "VLLM_GUIDED_NO_GPU": "0",
    "VLLM_LOGGING_LEVEL": "INFO",
}


@contextlib.contextmanager
def serve(*flags, key=None, model=MODEL, **environment):
    """A client for it, with the server's process as `process`, and a function that reads its output as `log`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("vllm"), "serve", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--enforce-eager", "--max-model-len", "1024", *flags, *(["--api-key", key] if key else [])]
    headers = {"authorization": f"Bearer {key}"} if key else {}
    with (
        tempfile.NamedTemporaryFile("w") as log,
        subprocess.Popen(
            command, stdout=log, stderr=log, env=os.environ | environment, start_new_session=True
        ) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=180, trust_env=False) as http,
    ):
        http.process, http.log = process, Path(log.name).read_text
        try:
            deadline = time.monotonic() + 400
            while not _is_healthy(http):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise AssertionError(f"the server did not start:\n{http.log()[-6000:]}")
                time.sleep(0.5)
            yield http
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _is_healthy(http):
    try:
        return http.get("/health").is_success
    except httpx.TransportError:
        return False


def body(path, **fields):
    prompt = {"prompt": "Go."} if path == TEXT else {"messages": [{"role": "user", "content": "Go."}]}
    return {"model": MODEL, "max_tokens": 500, "seed": 0} | prompt | fields


def choices(http, path=CHAT, **fields):
    reply = http.post(path, json=body(path, **fields))
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"]


def texts(http, path=CHAT, **fields):
    return [
        choice["text"] if path == TEXT else choice["message"]["content"] for choice in choices(http, path, **fields)
    ]


def metric(http, prefix):
    lines = http.get("/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(prefix))


def leave_in_mid_stream(http, **fields):
    with http.stream("POST", TEXT, json=body(TEXT, stream=True, **fields)) as reply:
        next(reply.raise_for_status().iter_lines())


def wait_until_idle(http):
    deadline = time.monotonic() + 300
    while metric(http, "vllm:num_requests_running") + metric(http, "vllm:num_requests_waiting{"):
        assert time.monotonic() < deadline, "the work goes on"
        time.sleep(0.1)
