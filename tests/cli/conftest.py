from pathlib import Path

import pytest

from vllm_guided_plugin.cli import main


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Runs the command in an empty folder, after writing each keyword `name_suffix` there as `name.suffix`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **files):
        for name, content in files.items():
            Path(name.replace("_", ".")).write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(list(arguments)), capsys.readouterr().out

    return run
