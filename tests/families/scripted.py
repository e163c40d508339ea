"""Loaded into a real server: a model that writes what each request asks it to, and a tool parser for each request."""

import json
import math

from vllm.parser.parser_manager import ParserManager

from vllm_guided_plugin._vllm.no_gpu.worker import NoGpuWorker


class ScriptedWorker(NoGpuWorker):
    """It prefers the tokens of the option `script`. Once a mask has stopped that, it writes at random and ends soon.

    With the option `rivals` it is sure of the script, except where one of those parts from it and gets a chance of 1/4.
    """

    def _forward(self, request):
        logits, options = super()._forward(request), request.params.extra_args or {}
        script, rivals = (json.loads(options.get(name, "[]")) for name in ("script", "rivals"))
        written = len(request.output)
        for tokens, logit in [*((rival, 30 - math.log(3)) for rival in rivals), (script, 30 if rivals else 10)]:
            if written < len(tokens) and request.output == tokens[:written]:
                logits[tokens[written]] = logit
        logits[self.model_config.hf_config.eos_token_id] = 20 if rivals and written == len(script) else 5
        return logits


class ParserByHeader:
    """Middleware. A server takes half a minute to start, so one serves every family, a request at a time."""

    def __init__(self, app):
        self.app, self.name = app, None

    async def __call__(self, scope, receive, send):
        name = dict(scope.get("headers", ())).get(b"x-tool-parser")
        if name not in (None, self.name):
            self.name, state = name, scope["app"].state
            reasoning = state.args.structured_outputs_config.reasoning_parser or None
            parser = ParserManager.get_parser(
                tool_parser_name=name.decode(), reasoning_parser_name=reasoning, enable_auto_tools=True
            )
            state.openai_serving_chat.parser_cls = state.anthropic_serving_messages.parser_cls = parser
            state.openai_serving_responses.parser = state.online_renderer.parser = parser
        await self.app(scope, receive, send)
