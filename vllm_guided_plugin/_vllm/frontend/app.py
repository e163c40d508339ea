"""The dry-run route, the response headers and the collection of metrics.

vLLM's endpoint plugins load only when `VLLM_PLUGINS` names them. This can go if that changes.
"""

import asyncio
from contextlib import suppress
from types import ModuleType
from typing import Any

from fastapi import Request

from ...errors import ConstraintError
from ...language.reading import Reading
from ...params import to_constraint
from ...plan import Plan
from ...request.bodies import read_request
from ..patching import Call, wraps
from ..planners import all_planners, planner_for
from . import metrics
from .admission import as_vllm_errors, served

_COLLECT_SECONDS = 2


def patch(module: ModuleType) -> None:
    @wraps(module, "attach_endpoint_plugins")
    def _(call: Call) -> None:
        call.proceed()
        app = call["app"]
        # Under /v1, so that the server's API key guards it.
        app.add_api_route("/v1/guided/explain", explain, methods=["POST"])
        app.add_middleware(Observer)


async def explain(request: Request) -> dict[str, Any]:
    """The plan or the refusal for each constraint in a request body. Nothing is generated."""
    engine = request.app.state.engine_client
    with as_vllm_errors():
        planner = planner_for(
            engine.model_config, engine.vllm_config.structured_outputs_config, engine.renderer.tokenizer
        )
        body = Reading(planner.settings).load_json((await request.body()).decode(errors="replace"))
        if not isinstance(body, dict):
            raise ConstraintError("malformed", "expected the body of a request")
        constraints, options = read_request(body)
        reports: dict[str, Any] = {}
        for name, params in constraints.items():
            try:
                reports[name] = (await planner.plan_async(to_constraint(params, options, planner.settings))).report()
            except ConstraintError as error:
                reports[name] = {"refused": error.report()}
    return reports


class Observer:
    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "http" and scope["path"].rstrip("/").endswith("/metrics"):
            await _collect(getattr(scope["app"].state, "engine_client", None))
        plans: list[Plan] = []

        async def send_with_headers(message: dict[str, Any]) -> None:
            if message["type"] == "http.response.start" and plans:
                message["headers"] = [*message["headers"], *_headers(plans[0])]
            await send(message)

        token = served.set(plans)
        try:
            await self.app(scope, receive, send_with_headers)
        finally:
            served.reset(token)
            if plans:
                _collect_planners()


def _headers(plan: Plan) -> list[tuple[bytes, bytes]]:
    headers = {"engine": plan.engine, "fidelity": plan.fidelity}
    for name, notes in (("narrowed", plan.narrowed), ("dropped", plan.dropped), ("warnings", plan.warnings)):
        if notes:
            headers[name] = "; ".join(map(str, notes[:5])).encode("unicode_escape").decode()[:1000].strip()
    return [(f"x-guided-{name}".encode(), value.encode()) for name, value in headers.items()]


def _collect_planners() -> None:
    for planner in all_planners():
        for name, amount in planner.take_totals().items():
            metrics.TOTALS[name].inc(amount)
    metrics.CACHE_BYTES.labels("plans").set(sum(planner.cached_bytes for planner in all_planners()))


async def _collect(engine: Any) -> None:
    _collect_planners()
    if engine is None or engine.errored:
        return

    async def from_cores() -> None:
        cores = await engine.engine_core.call_utility_all_async("guided_totals")
        metrics.CACHE_BYTES.labels("masks").set(sum(core.pop("cache_bytes", 0) for core in cores))
        for name, amount in (item for core in cores for item in core.items()):
            metrics.TOTALS[name].inc(amount)

    # A busy core answers late. Its counts then show in the next scrape.
    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.shield(from_cores()), _COLLECT_SECONDS)
