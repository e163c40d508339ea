"""The values of an answer that `guided_scores` casts doubt on, and what is likely to help."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..scores.scalars import Path, pointer_to, scalars_in
from ..scores.scorer import Scores
from ..scores.subschemas import item_of, listed, target_of

# Past these, the model would rather have written something else than not.
_MOST_OVERRIDDEN = _LEAST_PROBABILITY = 0.5
_SPELLING = ("format", "pattern")
_BOUNDS = ("minLength", "maxLength", "minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")
_LONGEST_SHOWN = 60


class Doubt(NamedTuple):
    pointer: str
    description: str
    remedy: str


def doubts(text: str, scores: Scores, schema: Any) -> Iterator[Doubt]:
    """One for each value of the text that the masks have forced, or that the model was unsure of."""
    scalars = {pointer_to(each.path): each for each in scalars_in(text, is_whole=True)} if schema is not None else {}
    for pointer, score in scores.items():
        scalar = scalars.get(pointer)
        shown = _shown(scalar.value if scalar else text) if scalar or not pointer else "the value"
        probability = _of_label(score, scalar.value if scalar else text)
        if score["overridden"] > _MOST_OVERRIDDEN:
            taken = f"the masks took away {score['overridden']:.0%} of what the model wanted to write"
            keywords = _keywords_at(schema, scalar.path) if scalar else {}
            yield Doubt(pointer, f"{shown} was forced: {taken}", _against_force(score, keywords))
        elif probability < _LEAST_PROBABILITY:
            yield Doubt(pointer, f"{shown} has a probability of only {probability:.2g}", _against_guessing(score))


def _of_label(score: dict[str, Any], value: Any) -> float:
    """The value's probability, in all its spellings if it is a label."""
    name = value if isinstance(value, str) else json.dumps(value)
    return float(score.get("labels", {}).get(name, score["probability"]))


def _against_force(score: dict[str, Any], keywords: dict[str, Any]) -> str:
    if "labels" in score:
        return "The model wants none of the labels. List them in the prompt, or add one for anything else."
    if named := _named(keywords, _SPELLING):
        return f"The model does not write by {named}. Show an example in the prompt, or drop that and convert the text."
    if named := _named(keywords, _BOUNDS):
        return f"The model may want a value outside {named}. Say so in the prompt, or widen it."
    if named := _named(keywords, ("type",)):
        return f"The model wants no value of {named}. Say what is wanted in the prompt, or allow a string or null."
    return "The model does not see the constraint. Describe the format in the prompt, with an example."


def _against_guessing(score: dict[str, Any]) -> str:
    if labels := score.get("labels"):
        likeliest = ", ".join(f"{name} {labels[name]:.2f}" for name in sorted(labels, key=labels.get)[:-4:-1])
        return f"The likeliest labels are {likeliest}. Say in the prompt what tells them apart."
    return "If that is not free text, the model may be guessing. Put the fact in the prompt, or allow null."


def _named(keywords: dict[str, Any], names: tuple[str, ...]) -> str:
    return " and ".join(f"{name} {_shown(keywords[name])}" for name in names if name in keywords)


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def _keywords_at(root: Any, path: Path) -> dict[str, Any]:
    """The keywords of the subschemas that may hold at a place. Of those with one name, the first is kept."""
    found = _with_parts([root], root)
    for step in path:
        if isinstance(step, int):
            members = [item_of(schema, step) for schema in found]
        else:
            members = [each.get("properties", {}).get(step, each.get("additionalProperties")) for each in found]
        found = _with_parts(members, root)
    return {name: value for schema in reversed(found) for name, value in schema.items()}


def _with_parts(schemas: list[Any], root: Any) -> list[dict[str, Any]]:
    """These subschemas, their branches and what they refer to, each once."""
    found: dict[int, dict[str, Any]] = {}
    while schemas:
        if isinstance(schema := schemas.pop(0), dict) and id(schema) not in found:
            found[id(schema)] = schema
            schemas += [part for name in ("allOf", "anyOf", "oneOf") for part in listed(schema.get(name))]
            if isinstance(reference := schema.get("$ref"), str):
                schemas.append(target_of(reference, root))
    return list(found.values())
