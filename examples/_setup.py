"""What the examples share: a small model, and a device for it on a machine with no GPU."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request

import torch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

os.environ.setdefault("VLLM_LOGGING_LEVEL", "ERROR")
if not torch.accelerator.is_available():
    os.environ["VLLM_GUIDED_NO_GPU"] = "1"


def load_llm():
    from vllm import LLM

    return LLM(MODEL, guided_decoding_backend="auto", max_model_len=1024, enforce_eager=True)


@contextlib.contextmanager
def server(*flags):
    """The base URL of a `vllm serve` that lives as long as the block."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", MODEL, "--guided-decoding-backend", "auto"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--max-model-len", "1024", "--enforce-eager", *flags]
    print("Starting vllm serve, which takes about a minute.", flush=True)
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not _is_up(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{log.read()}The server did not start.")
                time.sleep(1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def _is_up(port):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/health").close()
    except OSError:
        return False
    return True
