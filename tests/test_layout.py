import ast
import subprocess
import sys
from pathlib import Path

import vllm_guided_plugin

PACKAGE = Path(vllm_guided_plugin.__file__).parent
# A module may import those before it.
ORDER = "compiled errors log timings bitmasks limits memory settings deadline classes constraint plan params"
ORDER += " vocabulary language readers recognizer masks engines planning runtime drafting kernels"
ORDER += " request calls scores stock api _vllm cli processor __init__"


def imports(path):
    package = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((False, alias.name.split(".")[0]) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield False, node.module.split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) - node.level + 1], *filter(None, (node.module or "").split("."))]
            yield from ((True, [*base, alias.name][0]) for alias in node.names)


def test_imports_point_one_way_and_only_one_package_imports_vllm():
    order = ORDER.split()
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for is_ours, name in imports(path):
            assert not is_ours or order.index(name) <= order.index(layer), f"{path} imports {name}"
            assert name != "vllm" or layer == "_vllm", f"{path} imports vllm"


def test_planning_a_schema_imports_no_heavy_package():
    script = """
import sys
from vllm_guided_plugin import GuidedDecodingParams, check
assert check(GuidedDecodingParams(json={"type": "integer"}), "12") is None
assert not {"vllm", "torch", "xgrammar", "outlines_core", "transformers"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
