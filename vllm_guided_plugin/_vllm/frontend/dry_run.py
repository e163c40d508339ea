"""`POST /v1/guided/explain`: a request takes its own endpoint's path, and is stopped just before the engine."""

import json
from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from ...errors import ConstraintError
from ...language.reading import Reading
from ...plan import Plan, Traits
from ...readers.tags.tools import place_of_tool
from ...request.bodies import ENDPOINTS, endpoint_of, tool_names
from ..compatibility import require
from ..engine_args import settings_of
from ..patching import Call, wraps
from ..seams.optional import DRY_RUN
from .admission import plan_ahead, salt_of
from .errors import ConstraintRefusedError, as_vllm_errors
from .exchange import Exchange, current_exchange, serving

_PROMPTS = {"/v1/completions": {"prompt": "."}, "/v1/responses": {"input": "."}}
_MESSAGES = {"messages": [{"role": "user", "content": "."}]}


def patch(module: ModuleType) -> None:
    @wraps(module.AsyncLLM, "generate")
    def _(call: Call) -> Any:
        """This is vLLM's public way into the engine, and a dry run never enters it."""
        return _checked_only(call) if current_exchange().is_dry_run else call.proceed()


async def _checked_only(call: Call) -> AsyncIterator[Any]:
    """In place of a request's outputs: the engine's checks of it, and then an error that ends the endpoint's work."""
    engine, prompt, params = call["self"], call["prompt"], call["sampling_params"]
    await plan_ahead(engine, params, salt_of(prompt))
    routing = {name: call[name] for name in ("lora_request", "data_parallel_rank")}
    engine.input_processor.process_inputs(
        call["request_id"], prompt, params, supported_tasks=await engine.get_supported_tasks(), **routing
    )
    current_exchange().is_admitted = True
    raise ConstraintRefusedError("option", "this is a dry run")
    yield  # type: ignore[unreachable]


async def explain(request: Request) -> Response:
    """The plan or the refusal for the output and for each tool. Any other error is the endpoint's own."""
    config = request.app.state.engine_client.vllm_config
    with as_vllm_errors():
        require(DRY_RUN)
        reading = Reading(settings_of(config.structured_outputs_config))
        if not isinstance(body := reading.load_json((await request.body()).decode(errors="replace")), dict):
            raise ConstraintError("malformed", "expected the body of a request")
        if (path := request.query_params.get("endpoint", endpoint_of(body))) not in ENDPOINTS:
            raise ConstraintError("option", f"expected one of {', '.join(ENDPOINTS)}", "endpoint")
    if body.keys().isdisjoint(["messages", "prompt", "input", "prompt_embeds"]):
        # A constraint may be sent by itself.
        body = _PROMPTS.get(path, _MESSAGES) | body
        if path == "/v1/messages":
            body = {"model": config.model_config.served_model_name, "max_tokens": 1} | body
    outer = current_exchange()
    with serving(Exchange(outer.request_id, is_dry_run=True)) as exchange:
        reply = await _send(request, path, _harmless(body))
    if exchange.is_admitted:
        return JSONResponse(_reports(body, exchange))
    if not isinstance(exchange.refusal, ConstraintError) or exchange.is_malformed or reply.status_code >= 500:
        return reply
    names = [*["output"] * (exchange.has_format or not tool_names(body)), *(f"tool {n}" for n in tool_names(body))]
    return JSONResponse({name: {"refused": exchange.refusal.report()} for name in names})


def _harmless(body: dict[str, Any]) -> dict[str, Any]:
    """Without what would outlast the dry run: a stream, a background job, or blocks held on a prefill node."""
    transfer = body.get("kv_transfer_params")
    body = {name: value for name, value in body.items() if name not in ("stream", "stream_options", "background")}
    return (
        body | {"kv_transfer_params": transfer | {"do_remote_prefill": False}} if isinstance(transfer, dict) else body
    )


async def _send(request: Request, path: str, body: dict[str, Any]) -> Response:
    messages, reply = (
        [{"type": "http.request", "body": json.dumps(body).encode()}],
        Response(media_type="application/json"),
    )

    async def receive() -> Any:
        return messages.pop() if messages else await request.receive()

    async def send(message: Any) -> None:
        reply.status_code = message.get("status", reply.status_code)
        reply.body = bytes(reply.body) + message.get("body", b"")

    headers = [(name, value) for name, value in request.scope["headers"] if not name.startswith(b"content-")]
    prefix = request.scope["path"].removesuffix("/v1/guided/explain")
    scope = dict(request.scope, path=prefix + path, headers=[*headers, (b"content-type", b"application/json")])
    await request.app.router(scope, receive, send)
    return Response(reply.body, reply.status_code, media_type="application/json")


def _reports(body: dict[str, Any], exchange: Exchange) -> dict[str, Any]:
    plan = exchange.plans[0] if exchange.plans else None
    # A plan without a format or a tool only bars calls.
    is_about_output = exchange.has_format or not exchange.enforced_tools
    reports: dict[str, Any] = {"output": plan.report()} if plan and is_about_output else {}
    for name in dict.fromkeys([*tool_names(body), *exchange.enforced_tools]):
        if plan and name in exchange.enforced_tools:
            reports[f"tool {name}"] = plan._about(place_of_tool(name)).report()
        else:
            reports[f"tool {name}"] = _free_report(name, exchange)
    return reports


def _free_report(name: str, exchange: Exchange) -> dict[str, Any]:
    reasons = (note.reason for note in exchange.free_tools if note.place == place_of_tool(name))
    reason = next(reasons, "this request leaves the model no way to call the tool")
    empty = Plan("json", "", (), (), {}, "", "", Traits()).report()
    return empty | {"engine": None, "fidelity": "free", "reason": reason}
