import json

import pytest
from servers import serve


@pytest.fixture(scope="package")
def http(tmp_path_factory):
    """A server whose logits are random: a careless model, which tries everything that the masks allow."""
    folder = tmp_path_factory.mktemp("preload")
    (folder / "preloaded.json").write_text(json.dumps({"enum": ["preloaded"]}), encoding="utf-8-sig")
    flags = "--load-format dummy --guided-decoding-backend auto --enable-auto-tool-choice --tool-call-parser hermes"
    with serve(*flags.split(), "--guided-decoding-preload", str(folder), key="unused") as client:
        yield client
