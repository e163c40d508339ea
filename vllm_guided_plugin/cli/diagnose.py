"""`vllm-guided diagnose`: sends one request with and without its constraint, compares, and reads the scores."""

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
from ..request.spellings import object_in, without_envelopes
from ..scores.scorer import Scores
from ..settings import Settings
from .doubts import doubts
from .mismatches import described, findings

_SECONDS = 600
_SCORES = "guided_scores"


class _Part(NamedTuple):
    """The output's text or one call's arguments, under the name that `read_request` gives its constraint."""

    name: str
    text: str
    scores: Scores | None


class _Answer(NamedTuple):
    parts: list[_Part]
    is_cut: bool = False
    is_steered: bool = False
    error: str | None = None


def diagnose(given: argparse.Namespace, settings: Settings) -> int:
    """Exits with 0 if the server answers both and the free output meets the constraint by itself."""
    body = body_in(Reading(settings).load_json(read_text(given.request)))
    if not is_request(body) or not (constraints := read_request(body)):
        raise ConstraintError("malformed", "expected the body of a request with a constraint or a tool")
    body = without_envelopes(body)
    # With one seed, the two outputs are the same until a mask makes a difference.
    body = {"seed": 0} | {name: value for name, value in body.items() if name not in ("stream", "stream_options", "n")}
    key = given.api_key or os.environ.get("VLLM_API_KEY")
    url = given.url.rstrip("/").removesuffix(endpoint_of(body)).removesuffix("/v1") + endpoint_of(body)
    with httpx.Client(headers={"authorization": f"Bearer {key}"} if key else {}, timeout=_SECONDS) as http:
        constrained = _ask(http, url, _with_scores(body))
        if constrained.error and _SCORES in constrained.error:
            constrained = _ask(http, url, _without_scores(body))
        free = _ask(http, url, _without_scores(without_constraints(body)))
    found = [] if free.error else list(_findings(constraints, free, settings))
    doubted = list(_doubts(constraints, constrained))
    if given.json:
        answers = {"constrained": _as_json(constrained), "free": _as_json(free)}
        print(json.dumps(answers | {"findings": found, "doubts": doubted}, indent=2))
    else:
        print("\n".join([*_lines("with the constraint", constrained), *_lines("without it", free)]))
        for finding in found + doubted:
            print(f"\n{printable(finding['name'])} {finding['description']}\n{printable(finding['remedy'])}")
        if not found and not free.error:
            print("\nThe model meets the constraint by itself, so the constraint is not what shapes its answer.")
    return int(bool(found or constrained.error or free.error or constrained.is_cut))


def _with_scores(body: dict[str, Any]) -> dict[str, Any]:
    return body | {"vllm_xargs": object_in(body, "vllm_xargs") | {_SCORES: True}}


def _without_scores(body: dict[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in object_in(body, "vllm_xargs").items() if name != _SCORES}
    return body | {"vllm_xargs": options} if "vllm_xargs" in body else body


def _as_json(answer: _Answer) -> dict[str, Any]:
    fields = answer._asdict()
    return {"texts": [(name, text) for name, text, _ in fields.pop("parts")]} | fields


def _doubts(constraints: dict[str, Asked], answer: _Answer) -> Iterator[dict[str, Any]]:
    for name, text, scores in answer.parts:
        if not scores or name not in constraints:
            continue
        asked = constraints[name]
        for pointer, description, remedy in doubts(text, scores, {} if asked.params.json_object else asked.schema):
            description = printable(f"at {pointer}: {description}" if pointer else description)
            yield {"name": name, "pointer": pointer, **scores[pointer], "description": description, "remedy": remedy}


def _findings(constraints: dict[str, Asked], free: _Answer, settings: Settings) -> Iterator[dict[str, Any]]:
    has_calls = any(name != "output" for name, _, _ in free.parts)
    for name, text, _ in free.parts:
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
            list(_parts(data)), ending in ("length", "incomplete", "max_tokens"), "x-guided-steered" in reply.headers
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ConstraintError("option", "the answer is not that of a vLLM server", "--url") from None


def _parts(data: dict[str, Any]) -> Iterator[_Part]:
    """From the response of any of the endpoints."""
    for choice in data.get("choices", ())[:1]:
        message = choice.get("message") or {"content": choice["text"]}
        yield _Part("output", message.get("content") or "", choice.get(_SCORES))
        for call in message.get("tool_calls") or ():
            called = call.get("function") or call["custom"]
            text = called.get("arguments") or json.dumps({"input": called.get("input")})
            yield _Part(f"tool {called['name']}", text, call.get(_SCORES))
    for item in [*data.get("output", ()), *data.get("content", ())]:
        if item["type"] in ("message", "text"):
            text = "".join(part.get("text", "") for part in item.get("content", [item]))
            yield _Part("output", text, data.get(_SCORES))
        elif item["type"] in ("function_call", "tool_use", "custom_tool_call"):
            value = {"input": item["input"]} if item["type"] == "custom_tool_call" else item.get("input")
            yield _Part(f"tool {item['name']}", item.get("arguments") or json.dumps(value), item.get(_SCORES))


def _lines(heading: str, answer: _Answer) -> Iterator[str]:
    yield f"{heading}:"
    if answer.error:
        yield f"  {printable(answer.error)}"
    for name, text, _ in answer.parts:
        label = "" if name == "output" else f"{name}: "
        yield from (f"  {printable(line)}" for line in (label + text).splitlines())
    if answer.is_cut:
        yield '  (out of tokens: raise max_tokens, bound long strings and lists, or set guided_finish to "close")'
        yield '  (if it loops, "close" with repetition_detection leads it out at once)'
    if answer.is_steered:
        yield "  (guided_finish steered it to an end, so its last values may be invented)"
