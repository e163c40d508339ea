"""The dry-run route, the response headers and the collection of metrics.

vLLM's endpoint plugins load only when `VLLM_PLUGINS` names them. This can go if that changes.
"""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any

from ...plan import Plan
from ..patching import Call, wraps
from ..planners import all_planners
from . import metrics
from .dry_run import explain
from .exchange import Exchange, serving

_COLLECT_SECONDS = 2


def patch(module: ModuleType) -> None:
    @wraps(module, "attach_endpoint_plugins")
    def _(call: Call) -> None:
        call.proceed()
        app = call["app"]
        # Under /v1, so that the server's API key guards it.
        app.add_api_route("/v1/guided/explain", explain, methods=["POST"])
        app.add_middleware(Observer)


class Observer:
    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "http" and scope["path"].rstrip("/").endswith("/metrics"):
            await _collect(getattr(scope["app"].state, "engine_client", None))
        given = dict(scope.get("headers", ())).get(b"x-request-id", b"")
        exchange = Exchange(given.decode(errors="replace")[:200] or uuid.uuid4().hex)

        async def send_with_headers(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start" and (added := _headers(exchange)):
                message["headers"] = [*message["headers"], *added]
            await send(message)

        try:
            with serving(exchange):
                await self.app(scope, receive, send_with_headers)
        finally:
            if exchange.plans:
                _collect_planners()


def _headers(exchange: Exchange) -> list[tuple[bytes, bytes]]:
    headers = {}
    if exchange.plans:
        headers = _about(replace(plan := exchange.plans[0], dropped=(*plan.dropped, *exchange.free_tools)))
    elif exchange.free_tools and not exchange.refusal:
        headers = {"fidelity": "free", "dropped": "; ".join(map(str, exchange.free_tools[:5]))}
    if exchange.refusal:
        headers["request-id"] = exchange.request_id
    if exchange.was_steered:
        headers["steered"] = "true"
    escaped = {name: value.encode("unicode_escape")[:1000].strip() for name, value in headers.items()}
    return [(f"x-guided-{name}".encode(), value) for name, value in escaped.items()]


def _about(plan: Plan) -> dict[str, str]:
    headers = {"engine": plan.engine, "fidelity": plan.fidelity}
    for name, notes in (("narrowed", plan.narrowed), ("dropped", plan.dropped), ("warnings", plan.warnings)):
        if notes:
            headers[name] = "; ".join(map(str, notes[:5]))
    return headers


def _collect_planners() -> None:
    for planner in all_planners():
        metrics.record(planner.take_totals())
    metrics.CACHE_BYTES.labels("plans").set(sum(planner.cached_bytes for planner in all_planners()))


async def _collect(engine: Any) -> None:
    _collect_planners()
    if engine is None or engine.errored:
        return

    async def from_cores() -> None:
        cores = await engine.engine_core.call_utility_all_async("guided_totals")
        metrics.CACHE_BYTES.labels("masks").set(sum(core.pop("cache_bytes", 0) for core in cores))
        for core in cores:
            metrics.record(core)

    # A busy core answers late. Its counts then show in the next scrape.
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.shield(from_cores()), _COLLECT_SECONDS)
