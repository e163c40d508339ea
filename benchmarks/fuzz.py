"""Coverage-guided fuzzing of a reader: `fuzz.py regex|gbnf|lark|schema|tag [libFuzzer's flags]`.

Only a refusal may come out. What a helper process turns into one (time, recursion, memory) counts as a refusal.
Each finding is printed once, and belongs in `tests/planning/test_findings.py`.
"""

import json
import os
import signal
import sys
import traceback

import atheris

# Coverage cannot be seen in compiled code.
os.environ["VLLM_GUIDED_INTERPRETED"] = "1"

with atheris.instrument_imports(include=["vllm_guided_plugin"]):
    from vllm_guided_plugin import ConstraintError, Settings
    from vllm_guided_plugin.constraint import Constraint
    from vllm_guided_plugin.engines.guidance_lark import print_lark
    from vllm_guided_plugin.language import wire
    from vllm_guided_plugin.language.arena import current_arena
    from vllm_guided_plugin.language.automata import TooComplexError
    from vllm_guided_plugin.language.lexing import is_greedy_safe
    from vllm_guided_plugin.language.nodes import walk
    from vllm_guided_plugin.language.reading import Passthrough, Reading
    from vllm_guided_plugin.planning.languages import read_language
    from vllm_guided_plugin.readers.schema.keywords import ENFORCED
    from vllm_guided_plugin.readers.tags.formats import FIELDS
    from vllm_guided_plugin.readers.tags.parameters import STYLES
    from vllm_guided_plugin.vocabulary import Vocabulary

VOCABULARY = Vocabulary([*(bytes([b]) for b in range(256)), b"", b""], {"<e>": 256, "<s>": 257}, {}, 256, "Tekken")
REGEX = r"( ) (?: (?= (?! (?<= (?<! (?P<n> (?P=n) (?i) (?x) (?m: (?s) [ [^ ] - | * + ? { } {2} {1,3} , ^ $ . a b é \ "
REGEX += r"\1 \2 \b \B \d \s \A \Z \x41 \u00e9 \ud800 \U00110000 \p{Nd} \N{ \0 \777 \k<n> \cA \u{ #"
GBNF = r"""root x ::= "a" "" " [a-z] [^ ] - \ \x41 \u12 ( ) (= | * + ? {2} {1,} { } . # < x[a] Token("""
LARK = r"""start: x: A: B.2: x A B "a" "b"i "a".."z" / /a+?/ /(?!a)\w/ /(a)\1/ /(?<=a)b/s ( ) [ ] | * + ? ~2 ~1..3
    -> %ignore %import %declare %extend %override common.WS (INT) t{x} t{y}: y ! // " \ %json <s> {2}"""
PIECES = {"regex": REGEX.split(), "gbnf": GBNF.split(), "lark": LARK.split()}
STRINGS = ["a", "b", "", "#", "#/$defs/a", "#/properties/a", "#a", "a.json", "http://[", "^a", "(", "\ud800", "date"]
STRINGS += ["object", "array", "string", "integer", "number", "null", "<s>", "<f", "<f>", 'root ::= "a"', "draft-04"]
STRINGS += STYLES
NUMBERS = [0, 1, 2, 3, -1, 0.5, 0.01, 1e-300, 1e308, 10**30, 2**31, float("inf"), 256]
SCHEMA_KEYS = [*ENFORCED, "$defs", "$id", "id", "$anchor", "$dynamicAnchor", "$schema", "a", "b"]
seen = set()


def pick(data, options):
    return options[data.ConsumeIntInRange(0, len(options) - 1)]


def value(data, keys, depth):
    kind = data.ConsumeIntInRange(0, 7 if depth else 2)
    if kind < 3:
        return pick(data, [[None, True, False], NUMBERS, STRINGS][kind])
    count = data.ConsumeIntInRange(0, 4)
    if kind == 3:
        return [value(data, keys, depth - 1) for _ in range(count)]
    return {pick(data, keys): value(data, keys, depth - 1) for _ in range(count)}


def field(data, form, depth):
    """Mostly of the form that the reader expects, so that fuzzing gets past its first check."""
    if not depth or data.ConsumeIntInRange(0, 30) == 30:
        return value(data, SCHEMA_KEYS, 1)
    if isinstance(form, list):
        return [field(data, form[0], depth) for _ in range(data.ConsumeIntInRange(0, 2))]
    if form == "rule":
        return [pick(data, STRINGS), field(data, "format", depth)]
    if form in ("format", "tag"):
        kind = pick(data, list(FIELDS)) if form == "format" else form
        wanted = [name for name in FIELDS[kind] if not name.endswith("?") or data.ConsumeBool()]
        return {"type": kind} | {name.rstrip("?"): field(data, FIELDS[kind][name], depth - 1) for name in wanted}
    if form[0] is dict:
        return value(data, SCHEMA_KEYS, 3)
    return pick(data, STRINGS if isinstance(form, str) or form[0] is str else [0, 1, 2, -1, 97, 257, True, False])


def constraint(target, data):
    if target == "schema":
        return Constraint("json", json.dumps(value(data, SCHEMA_KEYS, 4)), extra_keys=data.ConsumeBool())
    if target == "tag":
        return Constraint("structural_tag", json.dumps({"format": field(data, "format", 5)}))
    pieces, parts = [*PIECES[target], " ", "\n", None], []
    while data.remaining_bytes():
        parts.append(pick(data, pieces) or data.ConsumeUnicode(2))
    if target == "regex":
        source = "".join(parts)
        return Constraint("json", json.dumps({"pattern": source})) if len(source) % 2 else Constraint("regex", source)
    return Constraint("grammar", {"gbnf": "root ::= ", "lark": "start: "}[target] + " ".join(parts))


def out_of_time(*_):
    raise TimeoutError


def read_within_a_second(given):
    signal.setitimer(signal.ITIMER_VIRTUAL, 1)
    try:
        root = read_language(given, VOCABULARY, Reading(Settings())).root
        if not isinstance(root, Passthrough):
            order = list(walk(root))
            print_lark(root, order)
            wire.loads(wire.dumps(root))
            if given.kind != "json":
                is_greedy_safe(root)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def run_one(target, raw):
    given = constraint(target, atheris.FuzzedDataProvider(raw))
    try:
        read_within_a_second(given)
    except (ConstraintError, TooComplexError, TimeoutError, RecursionError, MemoryError):
        pass
    except Exception as error:
        if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in seen:
            seen.add(place)
            print(f"FINDING {error!r} at {place}: {given.kind} {given.source!r}", flush=True)
    if len(current_arena().nodes) > 50_000:
        current_arena().empty()


if __name__ == "__main__":
    target = sys.argv.pop(1)
    signal.signal(signal.SIGVTALRM, out_of_time)
    atheris.Setup(
        [sys.argv[0], "-max_total_time=600", "-max_len=96", "-len_control=0", *sys.argv[1:]],
        lambda raw: run_one(target, raw),
    )
    atheris.Fuzz()
