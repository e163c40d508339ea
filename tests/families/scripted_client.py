"""A client of a server with the scripted model, which reads every endpoint, streamed or not, into one shape."""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

from servers import CHAT, TEXT, serve
from support import load_strictly

RESPONSES, MESSAGES = "/v1/responses", "/v1/messages"
ENDPOINTS = [(path, is_streamed) for path in (CHAT, RESPONSES, MESSAGES) for is_streamed in (False, True)]
_FLAGS = """--load-format dummy --guided-decoding-backend auto --enable-auto-tool-choice --max-model-len 8192
--disable-uvicorn-access-log --served-model-name model --worker-cls scripted.ScriptedWorker
--middleware scripted.ParserByHeader"""

# A forked engine core need not import vLLM again.
_ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parent), "VLLM_WORKER_MULTIPROC_METHOD": "fork"}


class Received(NamedTuple):
    is_finished: bool
    content: str = ""
    # Each as its name and its arguments, which are still text if the output is not finished.
    calls: list = ()
    reasoning: str = ""


def finished(content="", calls=(), reasoning=""):
    return Received(True, content, list(calls), reasoning)


def rounded(scores):
    """To two places, with a label's probability beside the others."""
    flat = {pointer: score | score.get("labels", {}) for pointer, score in scores.items()}
    return {at: {name: round(n, 2) for name, n in score.items() if name != "labels"} for at, score in flat.items()}


class RefusedError(Exception):
    pass


@contextlib.contextmanager
def scripted_server(folder, parser, *flags, encode=None):
    flags = [*_FLAGS.split(), "--tool-call-parser", parser, *flags]
    with serve(*flags, model=folder, **_ENVIRONMENT) as http:
        yield Client(http, parser, encode or _encoder(folder))


def _encoder(folder):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


class Client:
    def __init__(self, http, parser, encode):
        self.http, self.parser, self.encode = http, parser, encode
        self.headers = {}

    def with_parser(self, parser):
        return Client(self.http, parser, self.encode)

    def ask(self, script, path=CHAT, stream=False, **fields):
        """The model tries to write `script`. Tools and formats are given as on Chat."""
        body = {"model": "model", "stream": stream, "seed": 0} | _BODIES[path](fields)
        body["vllm_xargs"] = body.get("vllm_xargs", {}) | {"script": json.dumps(self.encode(script))}
        reply = self.http.post(path, json=body, headers={"x-tool-parser": self.parser})
        self.headers = reply.headers
        if reply.status_code == 400:
            raise RefusedError(reply.json()["error"]["message"])
        assert reply.is_success, reply.text + self.http.log()[-3000:]
        lines = [line.removeprefix("data: ") for line in reply.text.split("\n") if line.startswith("data: {")]
        is_finished, content, calls, reasoning = _READERS[path](
            list(map(json.loads, lines)) if stream else [reply.json()]
        )
        calls = [(name, load_strictly(text) if is_finished else text) for name, text in calls]
        return Received(is_finished, content, calls, reasoning.strip())

    def scored(self, script, rivals, **fields):
        """The choice, on Chat, of a model that would have written each of the `rivals` one time in four."""
        options = {"guided_scores": True, "script": json.dumps(self.encode(script))}
        options["rivals"] = json.dumps(list(map(self.encode, rivals)))
        body = _chat_body(fields) | {"seed": 0, "vllm_xargs": options}
        reply = self.http.post(CHAT, json=body, headers={"x-tool-parser": self.parser})
        assert reply.is_success, reply.text + self.http.log()[-3000:]
        return reply.json()["choices"][0]

    def ask_both_ways(self, script, path=CHAT, **fields):
        whole, streamed = (self.ask(script, path, stream, **fields) for stream in (False, True))
        assert whole == streamed
        return whole


def _chat_body(fields):
    return {"messages": [{"role": "user", "content": "Go."}], "max_tokens": 1500} | fields


def _responses_body(fields):
    body = _chat_body(fields)
    body |= {"input": body.pop("messages"), "max_output_tokens": body.pop("max_tokens")}
    body["tools"] = [{"type": "function"} | tool["function"] for tool in body.get("tools", ())]
    if isinstance(choice := body.get("tool_choice"), dict):
        body["tool_choice"] = {"type": "function"} | choice["function"]
    if wanted := body.pop("response_format", None):
        body["text"] = {"format": {"type": "json_schema"} | wanted["json_schema"]}
    return body


def _messages_body(fields):
    body = _chat_body(fields)
    if functions := [dict(tool["function"]) for tool in body.get("tools", ())]:
        body["tools"] = [{"input_schema": function.pop("parameters")} | function for function in functions]
        choice = body.get("tool_choice", "auto")
        is_named = isinstance(choice, dict)
        body["tool_choice"] = (
            {"type": "tool"} | choice["function"] if is_named else {"type": choice.replace("required", "any")}
        )
    if wanted := body.pop("response_format", None):
        body["output_config"] = {"format": {"type": "json_schema", "schema": wanted["json_schema"]["schema"]}}
    return body


def _read_chat(events):
    reason, content, calls, reasoning = None, "", {}, ""
    for choice in (choice for event in events for choice in event["choices"]):
        message, reason = choice.get("delta") or choice.get("message") or {}, choice["finish_reason"]
        content += choice.get("text") or message.get("content") or ""
        reasoning += message.get("reasoning") or ""
        for index, call in enumerate(message.get("tool_calls") or ()):
            parts = calls.setdefault(call.get("index", index), [call["function"].get("name"), ""])
            parts[1] += call["function"].get("arguments") or ""
    assert reason != "tool_calls" or calls
    return reason in ("stop", "tool_calls"), content, list(calls.values()), reasoning


def _read_responses(events):
    response = events[-1].get("response", events[-1])

    def text_of(kind):
        return "".join(part["text"] for item in response["output"] if item["type"] == kind for part in item["content"])

    calls = [(item["name"], item["arguments"]) for item in response["output"] if item["type"] == "function_call"]
    for kind, whole in (("output_text", text_of("message")), ("function_call_arguments", "".join(c[1] for c in calls))):
        deltas = "".join(event["delta"] for event in events if event.get("type") == f"response.{kind}.delta")
        assert len(events) == 1 or deltas == whole
    return response["status"] == "completed", text_of("message"), calls, text_of("reasoning")


def _read_messages(events):
    reason, blocks = events[0].get("stop_reason"), dict(enumerate(events[0].get("content", ())))
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            block = blocks[event["index"]]
            for key in event["delta"].keys() & {"text", "thinking", "partial_json"}:
                block[key] = block.get(key, "") + event["delta"][key]
        elif event["type"] == "message_delta":
            reason = event["delta"]["stop_reason"]
    content, reasoning = ("".join(block.get(key) or "" for block in blocks.values()) for key in ("text", "thinking"))
    uses = [block for block in blocks.values() if block["type"] == "tool_use"]
    calls = [(use["name"], use.get("partial_json") or json.dumps(use["input"])) for use in uses]
    return reason in ("end_turn", "tool_use"), content, calls, reasoning


_BODIES = {CHAT: _chat_body, RESPONSES: _responses_body, MESSAGES: _messages_body}
_BODIES[TEXT] = lambda fields: {"prompt": "Go.", "max_tokens": 1500} | fields
_READERS = {CHAT: _read_chat, TEXT: _read_chat, RESPONSES: _read_responses, MESSAGES: _read_messages}
