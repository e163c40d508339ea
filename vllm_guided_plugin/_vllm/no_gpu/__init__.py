"""A slow device on which the official vLLM wheel runs without a GPU, for trying things out and for tests."""

import os


def platform() -> str | None:
    """vLLM allows one active platform plugin, so this one stays out of the way unless it is asked for."""
    return f"{__name__}.device.NoGpuPlatform" if os.environ.get("VLLM_GUIDED_NO_GPU") == "1" else None
