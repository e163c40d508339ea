"""Refuse constraints on an endpoint that the plugin cannot patch on this vLLM, by reading the raw body."""

import json
from contextlib import suppress
from types import ModuleType
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse

from ...errors import ConstraintError
from ...request.bodies import is_constrained
from ..compatibility import is_on, require
from ..patching import Call, wraps
from ..seams.optional import MESSAGES, RESPONSES
from .errors import as_vllm_errors

_FEATURE_OF_PATH = {"/v1/responses": RESPONSES, "/v1/messages": MESSAGES}


def patch(module: ModuleType) -> None:
    @wraps(module, "attach_endpoint_plugins")
    def _(call: Call) -> None:
        call.proceed()
        call["app"].add_middleware(EndpointGuard)


class EndpointGuard:
    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        closed = [each for path, each in _FEATURE_OF_PATH.items() if path in scope.get("path", "") and not is_on(each)]
        if not closed or scope.get("method") != "POST":
            await self.app(scope, receive, send)
            return
        body, document = await Request(scope, receive).body(), None
        # vLLM has its own answer to a body that is not JSON.
        with suppress(ValueError, RecursionError):
            document = json.loads(body)
        try:
            with as_vllm_errors():
                if isinstance(document, dict) and is_constrained(document):
                    require(closed[0])
        except ConstraintError as error:
            refusal = {"error": {"message": str(error), "type": "BadRequestError", "code": 400}}
            await JSONResponse(refusal, 400)(scope, receive, send)
            return
        unread = [{"type": "http.request", "body": body}]

        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        await self.app(scope, receive_again, send)
