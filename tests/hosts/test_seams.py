"""The patches fit the installed vLLM, and the list of what they lean on is complete."""

import ast
import asyncio
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from vllm_guided_plugin import _vllm
from vllm_guided_plugin._vllm import patching
from vllm_guided_plugin._vllm.compatibility import mismatches
from vllm_guided_plugin._vllm.seams import DRAFT_SEAMS, SEAMS, Seam
from vllm_guided_plugin._vllm.worker.mask_table import attach_table
from vllm_guided_plugin.kernels.table import Sender

PATCHES = Path(_vllm.__file__).parent
# The no-GPU device is opt-in, so a change that breaks it must not stop a server.
TREES = {path: ast.parse(path.read_text()) for path in PATCHES.rglob("*.py") if path.parent.name != "no_gpu"}
LISTED = {
    f"{seam.module}.{name}": parameters for seam in (*SEAMS, *DRAFT_SEAMS) for name, parameters in seam.expected()
}


@pytest.fixture(scope="module", autouse=True)
def patched():
    _vllm.register()
    for seam in SEAMS:
        if seam.patch:
            import_module(seam.module)


def wrappers():
    """Each function of vLLM's that has been replaced: its dotted name, the original, and the wrapper's function."""
    for module, name in {(seam.module, name) for seam in SEAMS for name, _ in seam.expected()}:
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


@pytest.mark.skipif(bool(mismatches(DRAFT_SEAMS[:1])), reason="this vLLM has no registry of speculative methods")
def test_drafts_are_offered_when_the_plugin_loads_before_vllm_s_config():
    program = f"""
from vllm_guided_plugin._vllm import register
register()
import vllm.config, {DRAFT_SEAMS[0].module} as registry
assert "guided" in registry.registered_speculative_methods()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_missing_name_and_a_changed_signature_are_both_found():
    module = "vllm.v1.engine.output_processor"
    names = "RequestState: queue vanished make_request_output(finish, ...) from_new_request(request)"
    missing, renamed, longer = mismatches([Seam(module, names)])
    assert missing == f"{module}.RequestState.vanished is missing"
    assert "make_request_output takes (new_token_ids, " in renamed and "from_new_request takes (tokenizer, " in longer
    assert mismatches() == []


def test_a_mismatch_stops_start_up(monkeypatch):
    monkeypatch.setattr("vllm.v1.structured_output.StructuredOutputManager.grammar_bitmask", lambda self, batch: None)
    with pytest.raises(RuntimeError, match=r"supports vLLM .*0\.35.*grammar_bitmask takes \(batch\)"):
        _vllm.register()


def test_row_numbers_pass_through_vllm_s_sharding():
    from vllm.v1.core.sched.output import GrammarOutput
    from vllm.v1.worker.gpu.sample.batch_shard import _shard_grammar_output
    from vllm.v1.worker.gpu.structured_outputs import StructuredOutputsWorker
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    applier, logits = object.__new__(StructuredOutputsWorker), torch.zeros((3, 32))
    applier.device = torch.device("cpu")

    def sample_tokens(grammar_output):
        output = _shard_grammar_output(grammar_output, ["free", "b"])
        batch = SimpleNamespace(req_ids=["free", "b"], cu_num_logits=torch.tensor([0, 1, 3], dtype=torch.int32))
        applier.apply_grammar_bitmask(logits, batch, output.structured_output_request_ids, output.grammar_bitmask)

    wrapper, runner = WorkerWrapperBase(), SimpleNamespace(structured_outputs_worker=applier)
    wrapper.worker = SimpleNamespace(sample_tokens=sample_tokens, model_runner=runner)
    assert attach_table(wrapper, 8, 1) == "torch"
    wrapper.sample_tokens(GrammarOutput(["a", "b"], Sender(8, 1).update([bytes([1 << n, 0, 0, 0]) for n in range(4)])))
    assert [row.isfinite().nonzero().flatten().tolist() for row in logits] == [list(range(32)), [2], [3]]
