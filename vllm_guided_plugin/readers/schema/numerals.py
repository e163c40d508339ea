"""`x-guided-number`: a string that holds a JSON number, with bounds and a step of its own."""

from fractions import Fraction
from typing import Any

from ...errors import ConstraintError
from ...language.nodes import EMPTY
from ...plan import Note
from .formulas import AS_MEANT, AtLeast, Atom, Formula
from .keywords import ENFORCED, FORMS
from .numbers import number_language
from .shapes import Bound, Numbers, Strings, exact


def number_in_string(schema: dict[str, Any], place: str) -> Formula:
    shape: Numbers | None = Numbers()
    for name in filter(ENFORCED.__contains__, schema):
        part = _numbers(name, schema[name], place)
        shape = shape and shape.meet(part)
    language, is_cut = number_language(shape) if shape else (EMPTY, False)
    narrowing = Note(place, "only the smaller multiples can be written") if is_cut else AS_MEANT
    loss = Note(place, "a validator ignores this keyword, so no string is taken to fail it")
    return AtLeast(Atom(Strings((language,))), narrowing, loss)


def _numbers(keyword: str, value: Any, place: str) -> Numbers:
    if keyword == "type" and value in ("integer", "number"):
        return Numbers(step=Fraction(1), integer=True) if value == "integer" else Numbers()
    if keyword == "multipleOf" and FORMS["positive number"][0](value):
        return Numbers(step=exact(value))
    if keyword.endswith(("inimum", "aximum")) and FORMS["number"][0](value):
        bound = Bound(exact(value), exclusive=keyword.startswith("exclusive"))
        return Numbers(low=bound) if keyword.endswith("inimum") else Numbers(high=bound)
    raise ConstraintError("malformed", "expected a number's type, bounds or multipleOf", f"{place}/{keyword}")
