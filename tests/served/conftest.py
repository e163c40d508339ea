import json

import pytest
from servers import serve

from vllm_guided_plugin.request.bodies import ENDPOINTS

FLAGS = "--load-format dummy --guided-decoding-backend auto --enable-auto-tool-choice --tool-call-parser hermes"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server whose logits are random: a careless model, which tries everything that the masks allow."""
    folder = tmp_path_factory.mktemp("preload")
    (folder / "preloaded.json").write_text(json.dumps({"enum": ["preloaded"]}), encoding="utf-8-sig")
    flags = [*FLAGS.split(), "--guided-decoding-preload", str(folder)]
    environment = {"GUIDED_DECODING_UNENFORCEABLE": "on_request", "VLLM_ENABLE_RESPONSES_API_STORE": "1"}
    with serve(*flags, key="unused", VLLM_LOGGING_LEVEL="INFO", **environment) as client:
        yield client


@pytest.fixture
def http(server):
    """After a test, each body that it has sent goes to the dry run too, which must have foreseen the answer."""
    replies = []
    server.event_hooks["response"] = [replies.append]
    yield server
    server.event_hooks["response"] = []
    for reply in replies:
        if reply.request.url.path in ENDPOINTS:
            assert_foreseen(server, reply)


def assert_foreseen(server, reply):
    dry = server.post("/v1/guided/explain", content=reply.request.content, params={"endpoint": reply.request.url.path})
    reports = list(dry.json().values()) if dry.is_success else []
    if dry.is_error and reply.headers["content-type"].startswith("text/event-stream"):
        # vLLM checks some sampling parameters only once the stream has begun, and refuses in its first event.
        assert json.loads(reply.text.splitlines()[0].removeprefix("data: ")) == dry.json()
    # An output that fails on its way has been admitted, and has a plan.
    elif reply.is_success or "x-guided-engine" in reply.headers:
        assert dry.is_success and not any("refused" in report for report in reports), dry.text
        planned = {(report["engine"], report["fidelity"]) for report in reports if report["fidelity"] != "free"}
        served = reply.headers.get("x-guided-engine"), reply.headers.get("x-guided-fidelity")
        assert served in (planned or {(None, None)}), (reply.request.content, dry.text)
    elif dry.is_success:
        reasons, message = [report["refused"]["reason"] for report in reports], reply.json()["error"]["message"]
        # A dry run never streams, and vLLM has a reason of its own against a streamed beam search.
        assert reasons and all(reason in message or "beam" in reason for reason in reasons)
    else:
        assert (dry.status_code, dry.json()) == (reply.status_code, reply.json())
