"""The plugin's logger. It sits below vLLM's, so that it shares a server's level, format and destination."""

import logging

logger = logging.getLogger("vllm.guided")
