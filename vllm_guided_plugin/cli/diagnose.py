"""`vllm-guided diagnose`: sends one request with and without its constraint, and compares."""

import argparse
import json
import os
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

import httpx

from ..errors import ConstraintError, printable
from ..language.reading import Reading
from ..request.bodies import Asked, body_in, endpoint_of, is_request, read_request, without_constraints
from ..request.files import read_text
from ..settings import Settings
from .mismatches import described, findings

_SECONDS = 600


class _Answer(NamedTuple):
    # The output's text and each call's arguments, under the names that `read_request` gives their constraints.
    texts: list[tuple[str, str]]
    is_cut: bool = False
    is_steered: bool = False
    error: str | None = None


def diagnose(given: argparse.Namespace, settings: Settings) -> int:
    """Exits with 0 if the server answers both and the free output meets the constraint by itself."""
    body = body_in(Reading(settings).load_json(read_text(given.request)))
    if not is_request(body) or not (constraints := read_request(body)):
        raise ConstraintError("malformed", "expected the body of a request with a constraint or a tool")
    # With one seed, the two outputs are the same until a mask makes a difference.
    body = {"seed": 0} | {name: value for name, value in body.items() if name not in ("stream", "stream_options", "n")}
    key = given.api_key or os.environ.get("VLLM_API_KEY")
    url = given.url.rstrip("/").removesuffix(endpoint_of(body)).removesuffix("/v1") + endpoint_of(body)
    with httpx.Client(headers={"authorization": f"Bearer {key}"} if key else {}, timeout=_SECONDS) as http:
        constrained, free = _ask(http, url, body), _ask(http, url, without_constraints(body))
    found = [] if free.error else list(_findings(constraints, free, settings))
    if given.json:
        print(json.dumps({"constrained": constrained._asdict(), "free": free._asdict(), "findings": found}, indent=2))
    else:
        print("\n".join([*_lines("with the constraint", constrained), *_lines("without it", free)]))
        for finding in found:
            print(f"\n{printable(finding['name'])} {finding['description']}\n{printable(finding['remedy'])}")
        if not found and not free.error:
            print("\nThe model meets the constraint by itself, so the constraint is not what shapes its answer.")
    return int(bool(found or constrained.error or free.error or constrained.is_cut))


def _findings(constraints: dict[str, Asked], free: _Answer, settings: Settings) -> Iterator[dict[str, Any]]:
    has_calls = any(name != "output" for name, _ in free.texts)
    for name, text in free.texts:
        if name not in constraints or (name == "output" and has_calls):
            continue
        try:
            for mismatch, part, remedy in findings(constraints[name], text, settings):
                yield {"name": name, **asdict(mismatch), "description": described(mismatch, part), "remedy": remedy}
        except ConstraintError as error:
            yield {"name": name, "description": "cannot be checked", "remedy": f"It is refused {error}"}
    if not has_calls and "output" not in constraints:
        remedy = "The model would rather not call a tool. Check that its chat template shows tools, and say when to."
        yield {"name": "output", "description": "has no tool call", "remedy": remedy}


def _ask(http: httpx.Client, url: str, body: dict[str, Any]) -> _Answer:
    try:
        reply = http.post(url, json=body)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ConstraintError("option", f"the server cannot be reached: {error}", "--url") from None
    if not reply.is_success:
        return _Answer([], error=f"status {reply.status_code}: {reply.text[:1000]}")
    try:
        data = reply.json()
        ending = (
            data["choices"][0]["finish_reason"] if "choices" in data else data.get("status", data.get("stop_reason"))
        )
        return _Answer(
            list(_texts(data)), ending in ("length", "incomplete", "max_tokens"), "x-guided-steered" in reply.headers
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ConstraintError("option", "the answer is not that of a vLLM server", "--url") from None


def _texts(data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """From the response of any of the endpoints."""
    for choice in data.get("choices", ())[:1]:
        message = choice.get("message") or {"content": choice["text"]}
        yield "output", message.get("content") or ""
        for call in (call.get("function") or call["custom"] for call in message.get("tool_calls") or ()):
            yield f"tool {call['name']}", call.get("arguments") or json.dumps({"input": call.get("input")})
    for item in [*data.get("output", ()), *data.get("content", ())]:
        if item["type"] in ("message", "text"):
            yield "output", "".join(part.get("text", "") for part in item.get("content", [item]))
        elif item["type"] in ("function_call", "tool_use", "custom_tool_call"):
            value = {"input": item["input"]} if item["type"] == "custom_tool_call" else item.get("input")
            yield f"tool {item['name']}", item.get("arguments") or json.dumps(value)


def _lines(heading: str, answer: _Answer) -> Iterator[str]:
    yield f"{heading}:"
    if answer.error:
        yield f"  {printable(answer.error)}"
    for name, text in answer.texts:
        label = "" if name == "output" else f"{name}: "
        yield from (f"  {printable(line)}" for line in (label + text).splitlines())
    if answer.is_cut:
        yield '  (out of tokens: raise max_tokens, bound long strings and lists, or set guided_finish to "close")'
    if answer.is_steered:
        yield "  (guided_finish steered it to an end, so its last values may be invented)"
