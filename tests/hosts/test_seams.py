"""The patches fit the installed vLLM, and the list of what they lean on is complete."""

import ast
import asyncio
import inspect
import subprocess
import sys
from importlib import import_module, metadata
from pathlib import Path

import pytest
from parsers import VLLM

from vllm_guided_plugin import _vllm
from vllm_guided_plugin._vllm import doctor, patching
from vllm_guided_plugin._vllm.compatibility import SUPPORTED, is_on, mismatches
from vllm_guided_plugin._vllm.seams import ALL_SEAMS, FEATURES, REQUIRED, Seam, fingerprints, source
from vllm_guided_plugin._vllm.seams.optional import DRAFT_METHODS, DRAFTS

PATCHES = Path(_vllm.__file__).parent
# The no-GPU device is opt-in, so a change that breaks it must not stop a server.
TREES = {path: ast.parse(path.read_text()) for path in PATCHES.rglob("*.py") if path.parent.name != "no_gpu"}
LISTED = {}
for seam in ALL_SEAMS:
    for name, parameters, _ in seam.expected():
        LISTED.setdefault(f"{seam.module}.{name}", set()).update(parameters or ())


@pytest.fixture(scope="module", autouse=True)
def patched():
    _vllm.register()
    for seam in ALL_SEAMS:
        if seam.patch:
            import_module(seam.module)


def wrappers():
    """Each function of vLLM's that has been replaced: its dotted name, the original, and the wrapper's function."""
    for module, name in {(seam.module, name) for seam in ALL_SEAMS for name, *_ in seam.expected()}:
        dotted, found = f"{module}.{name}", sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        found = getattr(found, "__func__", found)
        if getattr(getattr(found, "__code__", None), "co_filename", "") == patching.__file__:
            yield dotted, found.__wrapped__, inspect.getclosurevars(found).nonlocals["wrapper"]


def test_every_wrapper_reads_only_arguments_that_its_original_has_and_its_seam_lists():
    found = list(wrappers())
    assert len(found) >= 25
    for dotted, original, wrapper in found:
        names = set(inspect.signature(original).parameters)
        first, source = wrapper.__code__.co_firstlineno, TREES[Path(wrapper.__code__.co_filename)]
        lines = range(first, max(line or 0 for *_, line in wrapper.__code__.co_lines()) + 1)
        for node in ast.walk(source):
            match node:
                case ast.Subscript(value=ast.Name("call"), slice=ast.Constant(name)) if node.lineno in lines:
                    assert name in names, f"{dotted} has no {name}"
                    assert name == "self" or name in (LISTED[dotted] or ("app",)), f"{dotted} does not list {name}"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_wrapper_takes_every_call_that_its_original_takes(is_async):
    """For every seam's own signature: each split into arguments by position and by keyword, and the defaults."""
    for dotted, original, _ in wrappers():
        signature = inspect.signature(original)
        plain = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

        def echo(*positional, signature=signature, **named):
            return signature.bind(*positional, **named).arguments

        def replace_each(call, plain=plain):
            for parameter in plain:
                call[parameter.name] = [call[parameter.name]]
            return call.proceed()

        async def replace_each_later(call):
            return replace_each(call)

        echo.__signature__ = signature
        function = patching.wrapped(echo, replace_each_later if is_async else replace_each)
        for given in (plain, [p for p in plain if p.default is p.empty]):
            for count in range(sum(p.kind is not p.KEYWORD_ONLY for p in given) + 1):
                result = function(*[p.name for p in given[:count]], **{p.name: p.name for p in given[count:]})
                result = asyncio.run(result) if is_async else result
                assert result == {p.name: [p.name if p in given else p.default] for p in plain}, dotted


def test_every_name_that_is_imported_from_vllm_or_read_from_a_patched_module_is_listed():
    last_parts = {part for name in LISTED for part in name.split(".")}
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            match node:
                case ast.ImportFrom(module=str(module), level=0, names=names) if module.split(".")[0] == "vllm":
                    for dotted in (f"{module}.{alias.name}" for alias in names):
                        assert any(f"{name}.".startswith(dotted + ".") for name in LISTED), f"{path}: {dotted}"
                case ast.Attribute(value=ast.Name("module"), attr=name) if not hasattr(str, name):
                    assert name in last_parts or name.startswith("__"), f"{path}: {name}"
                case ast.Call(func=ast.Name("wraps"), args=[_, ast.Constant(name)]):
                    assert name in last_parts, f"{path}: {name}"


@pytest.mark.skipif(bool(mismatches([DRAFT_METHODS])), reason="this vLLM has no registry of speculative methods")
def test_drafts_are_offered_when_the_plugin_loads_before_vllm_s_config():
    program = f"""
from vllm_guided_plugin._vllm import register
register()
import vllm.config, {DRAFT_METHODS.module} as registry
assert "guided" in registry.registered_speculative_methods()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_missing_name_and_a_changed_signature_are_both_found():
    module = "vllm.v1.engine.output_processor"
    names = "RequestState: queue vanished make_request_output(finish, ...) from_new_request(request)"
    missing, renamed, longer = mismatches([Seam(module, names)])
    assert missing == f"{module}.RequestState.vanished is missing"
    assert "make_request_output takes (new_token_ids, " in renamed and "from_new_request takes (tokenizer, " in longer


def test_a_supported_vllm_has_every_seam():
    assert mismatches(REQUIRED) == []
    assert [feature for feature in FEATURES if not is_on(feature)] == [DRAFTS] * (VLLM < (0, 35))


def test_the_installed_vllm_s_fingerprints_are_recorded():
    """After a change to the seams, record them again in each supported vLLM: see CONTRIBUTING.md."""
    recorded, installed = fingerprints.recorded(), fingerprints.installed()
    assert [version.rpartition(".")[0] for version in recorded] == list(SUPPORTED)
    assert all(each.keys() == installed.keys() for each in recorded.values())
    assert recorded.get(metadata.version("vllm"), installed) == installed


def test_fingerprints_show_what_0_36_changed_behind_the_same_signatures():
    before, after = (fingerprints.recorded()[version] for version in ("0.35.0", "0.36.0"))
    changed = {name.rpartition(".")[2] for name in after if before[name] != after[name]}
    assert {"grammar_bitmask", "get_function_tools", "custom_tool_as_function_dict"} <= changed
    assert "grammar_init" not in changed


def test_a_fingerprint_follows_the_code_and_not_its_wording(monkeypatch):
    def fingerprint(code):
        monkeypatch.setattr(source, "_parsed", lambda module: ast.parse(code))
        return source.fingerprints("any")["f"]

    plain = fingerprint("def f(a): return g(a, 0)")
    assert plain == fingerprint('def f(a: int) -> int:\n    """Words."""\n    # More.\n    return g(\n a, 0,)')
    assert plain not in map(
        fingerprint, ["def f(a): return g(a, 1)", "def f(a): return g(a)(0)", "def f(a=0): return g(a, 0)"]
    )


def test_doctor_lists_a_function_that_has_changed(monkeypatch):
    name = "vllm.v1.structured_output.StructuredOutputManager.grammar_bitmask"
    installed = fingerprints.installed()
    monkeypatch.setattr(fingerprints, "installed", lambda: installed | {name: "other"})
    assert name in [check.detail for check in doctor.checks() if check.name.startswith("changed since")]


def test_a_mismatch_stops_start_up(monkeypatch):
    monkeypatch.setattr("vllm.v1.structured_output.StructuredOutputManager.grammar_bitmask", lambda self, batch: None)
    with pytest.raises(RuntimeError, match=r"supports vLLM .*0\.35.*grammar_bitmask takes \(batch\)"):
        _vllm.register()
