"""Chooses the engine for a language, by what each can express and by what its masks cost. This runs in a helper."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple

from ..constraint import Constraint
from ..engines import ENGINES, EXTERNAL, Native
from ..engines.base import FEATURES, Capabilities, Engine
from ..errors import ConstraintError, EngineError, TimingError, TooSlowError
from ..language import wire
from ..language.automata import TooComplexError
from ..language.lexing import is_greedy_safe
from ..language.nodes import And, Node, Repeat, Seq, Text, walk
from ..language.reading import Language, Passthrough, Reading
from ..language.rules import recursive_rules
from ..plan import Note, Plan, Traits
from ..settings import Settings, flag
from ..vocabulary import View, Vocabulary
from .culprits import NoEngineError, plan_around_culprits
from .intersections import has_costly_intersection
from .languages import json_prelude, read_language
from .probing import Cost, cost_of
from .traits import traits_of

# Shares of the limit on a step. An engine under the first is taken at once, and one over the second never.
_QUICK, _BEARABLE = 0.1, 0.5
# In seconds. A few hundred such tokens at once would hold up a step.
_SLOW_TOKEN = 0.001
_STRUCTURED = ("json", "json_object", "structural_tag")
# The order in which `auto` tries the engines. A step of the last two cannot be bounded, so they get only what the first
# two cannot express.
_FOR_STRUCTURE = ("native", "guidance", "xgrammar", "outlines")
_FOR_TEXT = ("guidance", "native", "xgrammar", "outlines")

_LLGUIDANCE_PLACE = re.compile(r"at (\d+)\((\d+)\)")

Needs = dict[str, Callable[[], bool]]


class _Trial(NamedTuple):
    cost: Cost
    name: str
    printed: str


def make_plan(vocabulary: Vocabulary, settings: Settings, constraint: Constraint, hung: tuple[str, ...] = ()) -> Plan:
    """The engines in `hung` did not return from a mask when they were tried before."""
    try:
        return _plan(vocabulary, settings, hung, constraint)
    except NoEngineError as refusal:
        try:
            if constraint.kind != "structural_tag":
                raise
            return plan_around_culprits(constraint, refusal, partial(_plan, vocabulary, settings, hung))
        except ConstraintError as error:
            raise (TimingError(error) if refusal.is_timed else error) from None


def _plan(vocabulary: Vocabulary, settings: Settings, hung: tuple[str, ...], constraint: Constraint) -> Plan:
    reading = Reading(settings, constraint.best_effort, patterns=constraint.patterns)
    reading.has_lexer = constraint.backend in ("auto", "guidance") and "guidance" not in hung
    reading.has_only_lexer = reading.has_lexer and constraint.backend == "guidance" and not constraint.fallback
    try:
        language = read_language(constraint, vocabulary, reading)
        order, dumped = list[Node](), ""
        if not isinstance(language.root, Passthrough):
            prelude = json_prelude() if constraint.kind in _STRUCTURED else wire.NO_PRELUDE
            # The prelude's terminals are shallow and cheap, so nothing below has to look at them.
            order = list(walk(language.root, relaxed=False, but=prelude.terminals))
            dumped = wire.dumps(language.root, prelude, order)
        if reading.quotes:
            # What follows needs no source, and this reads each quote as any string.
            order = list(walk(relaxed := wire.loads(dumped), relaxed=False))
            language = language._replace(root=relaxed)
        traits = traits_of(language, order, constraint, vocabulary, has_quotes=bool(reading.quotes))
    except TooComplexError:
        raise NoEngineError("limit", "the constraint needs too large an automaton") from None
    if reading.quotes and not traits.has_recognizer:
        place = next(iter(reading.quotes)).place
        raise ConstraintError("limit", "a pattern beside this quote is nested too deeply", place)
    passed_over = {name: _too_slow(settings) for name in hung}
    cost, name, printed = _choose(language, order, traits, constraint, vocabulary, settings, passed_over)
    traits = traits._replace(is_slow_to_catch_up=cost.token > _SLOW_TOKEN)
    if isinstance(root := language.root, Passthrough):
        reason = f"this is in {FEATURES[root.feature]}, so {name} gets it as it is, and its rules are all that hold"
        reading.dropped[Note("", reason)] = None
    if constraint.close and traits.fewest_tokens is None:
        reading.warn("guided_finish", "no ending of this constraint can be worked out, so its outputs may be cut")
    notes = tuple(map(Note._make, reading.narrowed)), tuple(reading.dropped)
    warnings, kinds, quotes = tuple(reading.warnings), language.value_kinds or {}, tuple(reading.quotes)
    return Plan(constraint.kind, name, *notes, passed_over, printed, dumped, traits, warnings, kinds, quotes)


def _choose(
    language: Language,
    order: list[Node],
    traits: Traits,
    constraint: Constraint,
    vocabulary: Vocabulary,
    settings: Settings,
    passed_over: dict[str, str],
) -> _Trial:
    """The first engine that can enforce it and is quick. `passed_over` gains the reason against each that is not."""
    # What other projects' engines get, in which a group's members may repeat.
    relaxed = cache(lambda: [] if isinstance(language.root, Passthrough) else list(walk(language.root)))
    needs, is_timed = _feature_tests(language, relaxed, traits, constraint), bool(passed_over)
    preference = _FOR_STRUCTURE if constraint.kind in _STRUCTURED else _FOR_TEXT
    names = sorted(preference, key=lambda name: name != constraint.backend)[: None if constraint.fallback else 1]
    trials: list[_Trial] = []
    for name in [name for name in names if name not in passed_over]:
        try:
            for reason in _lacks(ENGINES[name], vocabulary, needs):
                raise EngineError(reason)
            if (name == Native.name or traits.needs_native) and has_costly_intersection(order):
                raise EngineError("the patterns of one string take too much work together")
            if name == Native.name:
                trials = [_Trial(Cost(), name, "")]
                break
            trials.append(_try(engine(name, vocabulary, language.view), language.root, relaxed(), constraint, settings))
        except EngineError as error:
            passed_over[name], is_timed = str(error), is_timed or isinstance(error, TooSlowError)
            continue
        if trials[-1].cost.mask <= _QUICK * settings.max_step_seconds or name == constraint.backend:
            break
        passed_over[name] = "its masks are slower"
    if not trials:
        refusal = _refusal(language.root, constraint, passed_over)
        if isinstance(refusal, NoEngineError):
            refusal.is_timed = is_timed
            raise refusal
        raise TimingError(refusal) if is_timed else refusal
    chosen = min(trials)
    passed_over.pop(chosen.name, None)
    return chosen


def _refusal(root: Node | Passthrough, constraint: Constraint, passed_over: dict[str, str]) -> ConstraintError:
    reasons = "; ".join(f"{name}: {reason}" for name, reason in passed_over.items())
    pinned = "" if constraint.fallback else ", and no other engine may be used"
    reason = f"the constraint cannot be enforced ({reasons}){pinned}"
    if constraint.kind not in ("regex", "grammar"):
        return NoEngineError("unsupported", reason, "#")
    if at := isinstance(root, Passthrough) and _LLGUIDANCE_PLACE.search(reasons):
        return ConstraintError("malformed", reason, f"line {at[1]}, column {at[2]}").showing(constraint.source)
    return ConstraintError("unsupported", reason, "line 1").showing(constraint.source)


def prepare(vocabulary: Vocabulary, settings: Settings, plan: Plan) -> str | bytes:
    """What the plan's engine compiles, if making that is work for a helper."""
    return engine(plan.engine, vocabulary, plan.traits.view).prepare(plan.printed)


@lru_cache(maxsize=32)
def engine(name: str, vocabulary: Vocabulary, view: View) -> Engine:
    return EXTERNAL[name](vocabulary.view(view))


def _try(
    chosen: Engine, root: Node | Passthrough, order: list[Node], constraint: Constraint, settings: Settings
) -> _Trial:
    """Raises `EngineError` with the reason why the engine will not do."""
    printed = root.source if isinstance(root, Passthrough) else chosen.print(root, order)
    if chosen.prepares:
        # Its masks are looked up in a table.
        chosen.try_prepare(printed)
        return _Trial(Cost(), chosen.name, printed)
    limit = _BEARABLE * settings.max_step_seconds
    cost = cost_of(chosen, printed, root, order, is_json=constraint.kind in _STRUCTURED, limit=limit)
    if cost.mask > limit:
        raise TooSlowError(_too_slow(settings))
    return _Trial(cost, chosen.name, printed)


def _too_slow(settings: Settings) -> str:
    return f"its masks would take too much of a step's {settings.max_step_seconds} s ({flag('max_step_seconds')})"


def _lacks(candidate: type[Capabilities], vocabulary: Vocabulary, needs: Needs) -> Iterator[str]:
    if vocabulary.family not in candidate.tokenizers:
        yield f"it does not support {vocabulary.family} tokenizers"
    for feature, is_needed in needs.items():
        if feature not in candidate.features and is_needed():
            yield f"it does not support {FEATURES[feature]}"


def _feature_tests(
    language: Language, order: Callable[[], list[Node]], traits: Traits, constraint: Constraint
) -> Needs:
    """Each is run only for an engine that lacks the feature."""
    root, is_greedy = language.root, language.is_greedy
    if isinstance(root, Passthrough):
        return {root.feature: lambda: True}
    is_json = constraint.kind.startswith("json")
    return {
        "terminals": lambda: True,
        "intersection": lambda: any(node.boolean for node in order()),
        "recursion": lambda: bool(recursive_rules(order())),
        "many searches": lambda: _has_many_searches(order()),
        # JSON's terminals end where they say they do.
        "overlapping terminals": lambda: not (is_json or is_greedy or is_greedy_safe(root)),
        "deep terminals": lambda: not traits.has_recognizer,
        "lexer": lambda: is_greedy,
    }


def _has_many_searches(order: list[Node]) -> bool:
    """llguidance looks for a way on through every combination of the searches in an intersection."""

    def is_search(part: Node) -> bool:
        rest = part.parts[type(part.parts[0]) is Text :] if type(part) is Seq else ()
        return len(rest) > 2 and type(rest[0]) is Repeat and rest[0].high is None

    counts = [sum(map(is_search, node.parts)) for node in order if type(node) is And]
    return sum(2**count for count in counts if count > 2) >= 128 or max(counts, default=0) > 4
