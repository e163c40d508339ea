import re
from pathlib import Path

from vllm_guided_plugin import Settings
from vllm_guided_plugin.constraint import _OPTIONS
from vllm_guided_plugin.readers.schema.formats import FORMATS
from vllm_guided_plugin.readers.schema.keywords import ENFORCED

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_setting_keyword_and_format_is_documented():
    assert all(f"| `{name.replace('_', '-')}` |" in page("options.md") for name in vars(Settings()))
    assert all(f"| `{option}`" in page("options.md") for option in _OPTIONS)
    names = [*ENFORCED, *(name for name in FORMATS if not re.fullmatch("uuid[4-7]", name))]
    assert [name for name in names if f"`{name}`" not in page("json-schema.md")] == []


def test_the_python_api_works_as_shown():
    [code] = re.findall("```python\n(.*?)```", page("cli.md"), re.S)
    assert "assert" in code
    exec(code, {})


def test_every_link_leads_to_a_file():
    for path in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
