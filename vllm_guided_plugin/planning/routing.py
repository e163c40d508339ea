"""Choose the engine for a language. This runs in a helper process."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from ..constraint import Constraint
from ..engines import ENGINES
from ..engines.base import FEATURES, Engine
from ..errors import ConstraintError, EngineError
from ..language import wire
from ..language.automata import TooComplexError
from ..language.lexing import is_greedy_safe
from ..language.nodes import Both, Node, Repeat, Scope, Seq, Text, walk
from ..language.reading import Language, Native, Reading
from ..language.rules import recursive_rules
from ..plan import Plan, Traits
from ..recognizer.endings import Endings
from ..recognizer.threads import Cursor
from ..settings import Settings
from ..vocabulary import View, Vocabulary
from .languages import read_language

# The engine core follows a terminal by recursion, in Python and in threads of the engines that have small stacks.
_DEEPEST_TERMINAL = 1000
_DEEPEST_FOR_CURSOR = 250
# Past this many possible keys, no token is long enough to use up the last one by itself.
_FEW_KEYS = 4


def make_plan(vocabulary: Vocabulary, settings: Settings, constraint: Constraint) -> Plan:
    reading = Reading(settings, settings.unenforceable == "best_effort")
    try:
        language = read_language(constraint, vocabulary, reading)
        root, view, _ = language
        order = [] if isinstance(root, Native) else list(walk(root))
        traits = _traits(order, constraint, language, vocabulary)
    except TooComplexError:
        raise ConstraintError("limit", "the constraint needs too large an automaton") from None
    needs = _feature_tests(root, order, constraint)
    names = (
        sorted(ENGINES, key=lambda name: name != constraint.backend) if constraint.fallback else [constraint.backend]
    )
    passed_over: dict[str, str] = {}
    for index, name in enumerate(names):
        try:
            printed = _printed(engine(name, vocabulary, view), root, order, needs)
        except EngineError as error:
            passed_over[name] = str(error)
            continue
        for other in (other for other in ENGINES if other != name and other not in passed_over):
            preference = f"{name} was asked for" if name == constraint.backend else f"{name} comes first"
            passed_over[other] = next(_lacks(ENGINES[other], vocabulary, needs), preference)
        spares = tuple(other for other in names[index + 1 :] if not any(_lacks(ENGINES[other], vocabulary, needs)))
        notes = tuple(reading.narrowed), tuple(reading.dropped)
        dumped = "" if isinstance(root, Native) else wire.dumps(root, order)
        return Plan(constraint.kind, name, *notes, passed_over, printed, dumped, spares, traits)
    reasons = "; ".join(f"{name}: {reason}" for name, reason in passed_over.items())
    pinned = "" if constraint.fallback else ", and no other engine may be used"
    place = "line 1" if constraint.kind in ("regex", "grammar") else "#"
    raise ConstraintError("unsupported", f"the constraint cannot be enforced ({reasons}){pinned}", place)


def prepare(vocabulary: Vocabulary, settings: Settings, plan: Plan, name: str) -> str | bytes:
    """What `name` compiles for the plan, whether it is the plan's engine or a spare one."""
    chosen = engine(name, vocabulary, plan.traits.view)
    if name == plan.engine:
        return chosen.prepare(plan.printed)
    root = wire.loads(plan.language)
    return chosen.prepare(_printed(chosen, root, list(walk(root)), {}))


@lru_cache(maxsize=32)
def engine(name: str, vocabulary: Vocabulary, view: View) -> Engine:
    return ENGINES[name](vocabulary.view(view))


def _printed(chosen: Engine, root: Node | Native, order: list[Node], needs: dict[str, Callable[[], bool]]) -> str:
    for reason in _lacks(type(chosen), chosen.vocabulary, needs):
        raise EngineError(reason)
    printed = root.source if isinstance(root, Native) else chosen.print(root, order)
    chosen.try_compile(printed)
    return printed


def _lacks(candidate: type[Engine], vocabulary: Vocabulary, needs: dict[str, Callable[[], bool]]) -> Iterator[str]:
    if vocabulary.family not in candidate.tokenizers:
        yield f"it does not support {vocabulary.family} tokenizers"
    for feature, is_needed in needs.items():
        if feature not in candidate.features and is_needed():
            yield f"it does not support {FEATURES[feature]}"


def _feature_tests(root: Node | Native, order: list[Node], constraint: Constraint) -> dict[str, Callable[[], bool]]:
    """Each is run only for an engine that lacks the feature."""
    if isinstance(root, Native):
        return {root.feature: lambda: True}
    return {
        "terminals": lambda: True,
        "intersection": lambda: any(node.boolean for node in order),
        "recursion": cache(lambda: bool(recursive_rules(order))),
        "many searches": cache(lambda: _has_many_searches(order)),
        # JSON's terminals end where they say they do.
        "overlapping terminals": cache(lambda: not constraint.kind.startswith("json") and not is_greedy_safe(root)),
    }


def _has_many_searches(order: list[Node]) -> bool:
    """llguidance looks for a way on through every combination of the searches in an intersection."""

    def is_search(part: Node) -> bool:
        rest = part.parts[type(part.parts[0]) is Text :] if type(part) is Seq else ()
        return len(rest) > 2 and type(rest[0]) is Repeat and rest[0].high is None

    counts = [sum(map(is_search, node.parts)) for node in order if type(node) is Both]
    return sum(2**count for count in counts if count > 2) >= 128 or max(counts, default=0) > 4


def _traits(order: list[Node], constraint: Constraint, language: Language, vocabulary: Vocabulary) -> Traits:
    root, view, _ = language
    if isinstance(root, Native):
        return Traits(view)
    depths: dict[Node, int] = {}
    for node in order:
        if node.regular:
            depths[node] = 1 + max([depths[part] for part in node.parts], default=0)
    if (depth := max(depths.values())) > _DEEPEST_TERMINAL:
        raise ConstraintError("limit", f"a terminal is nested more than {_DEEPEST_TERMINAL} deep once written out")
    scopes = [node for node in order if type(node) is Scope]
    can_follow = root.regular or (constraint.kind != "grammar" and not language.left_recursive)
    if scopes and not can_follow:
        raise ConstraintError("unsupported", "a tag cannot hold both a left-recursive grammar and free keys", "#")
    has_cursor = can_follow and (depth <= _DEEPEST_FOR_CURSOR or bool(scopes))
    fewest = None
    if constraint.close and has_cursor:
        cursor = Cursor(root, vocabulary.longest)
        tokens = Endings(cursor, vocabulary.view(view)).tokens(cursor.start())
        fewest = None if tokens is None else len(tokens)
    return Traits(view, has_cursor, bool(scopes), any(not s.keyed or s.room <= _FEW_KEYS for s in scopes), fewest)
