"""The modules that mypyc compiles at install time, and the choice between that build and their source.

The build is named after a digest of its source. So after an edit or a `git pull`, an editable install runs the new
source and never the old build. `setup.py` runs this file by itself, so it imports nothing of the package.
"""

import os
import sys
from hashlib import sha256
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path

PACKAGE = Path(__file__).parent
SWITCH = "VLLM_GUIDED_INTERPRETED"
_MODULES = {
    ".": "bitmasks deadline limits memory",
    "language": "arena automata charset demands derivatives excerpts nodes unordered wire",
    "recognizer": "atoms branches clamping detours endings grammars merging names numbers objects parses recognizer"
    " scarcity scopes search seen sorted_texts stacks strings",
    "masks": "assembler automaton destinations direct grammars literals repeats splits suspects tables terminals trie",
    "runtime": "budget cache closing drafts masker matcher positions strays",
}
SOURCES = [PACKAGE / folder / f"{name}.py" for folder, names in _MODULES.items() for name in names.split()]
# The build reads the fields of their named tuples by number.
_INLINED = [PACKAGE / "plan.py", PACKAGE / "masks" / "kernel.py"]


def build_name() -> str:
    return "_build_" + sha256(b"".join([path.read_bytes() for path in (*SOURCES, *_INLINED)])).hexdigest()[:16]


def _why_interpreted() -> str | None:
    if os.environ.get(SWITCH) == "1":
        return f"{SWITCH} is set"
    if (PACKAGE / f"{build_name()}__mypyc{EXTENSION_SUFFIXES[0]}").exists():
        is_whole = all(path.with_suffix(EXTENSION_SUFFIXES[0]).exists() for path in SOURCES)
        return None if is_whole else "the build was cut short; install the package again"
    if any(PACKAGE.glob(f"_build_*{EXTENSION_SUFFIXES[0]}")):
        return "the source has changed since it was compiled; install the package again"
    return "nothing was compiled; install the package again where a C compiler and Python's headers are"


def choose() -> str | None:
    """Call it before any of the modules is imported. The result is the reason if their source is what will run."""
    if reason := _why_interpreted():
        for folder in {str(path.parent) for path in SOURCES}:
            sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))
    return reason


WHY_INTERPRETED = choose()
STATUS = f"interpreted, and slower: {WHY_INTERPRETED}" if WHY_INTERPRETED else "compiled by mypyc"


def let_other_threads_run() -> None:
    """Compiled code holds the GIL until it calls Python code. A loop that may be long calls this now and then."""
