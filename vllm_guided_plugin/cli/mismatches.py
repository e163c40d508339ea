"""Where a text leaves a constraint, in words, and what is likely to help."""

import re
from collections.abc import Iterator

from .. import api
from ..api import Mismatch
from ..errors import ConstraintError, with_caret
from ..request.bodies import Asked
from ..settings import Settings

_FENCE = re.compile(r"\s*```\w*\n(.*?)\s*(?:```.*)?", re.S)
_QUOTED_SCALAR = re.compile(r'"(?:-?\d[\d.eE+-]*|true|false)"')
_KEY = re.compile(r'("(?:[^"\\]|\\.)*")\s*:')
_SHOW_SCHEMA = "The model does not see the schema unless it is in the prompt: see guided_schema_in_prompt."


def described(mismatch: Mismatch, text: str) -> str:
    allowed = [repr(mismatch.allowed)] * bool(mismatch.allowed)
    allowed += ["characters past ASCII"] * mismatch.allows_other_characters + ["the end"] * mismatch.allows_end
    reason = f"{mismatch.found!r} is not allowed" if mismatch.found else "the text ends too early"
    return f"at {mismatch.place}: {with_caret(reason, text, mismatch.offset)}\nallowed there: {', '.join(allowed)}"


def findings(asked: Asked, text: str, settings: Settings) -> Iterator[tuple[Mismatch, str, str]]:
    """Each mismatch with its text and a remedy. After a fence or prose, the JSON inside is looked at too."""
    if (mismatch := api.check(asked.params, text, asked.options, settings)) is None:
        return
    is_json = asked.schema is not None or bool(asked.params.json_object)
    is_at_start, inner = not text[: mismatch.offset].strip(), re.search(r"[{\[]", text)
    if is_at_start and (fence := _FENCE.fullmatch(text)):
        yield mismatch, text, "The model wants a markdown fence. Ask in the prompt for the bare answer, with no fence."
        yield from findings(asked, fence[1], settings)
    elif is_json and is_at_start and text and not (inner and inner.start() == mismatch.offset):
        if text[: inner.start() if inner else None].strip():
            yield (
                mismatch,
                text,
                "The model wants to write prose first. Ask for JSON alone, or add a field to think in.",
            )
        yield from findings(asked, text[inner.start() :].partition("\n```")[0], settings) if inner else ()
    elif is_json:
        yield mismatch, text, _remedy(asked, text, mismatch, settings)
    else:
        yield (
            mismatch,
            text,
            "The model does not see the constraint. Describe the format in the prompt, with an example.",
        )


def _remedy(asked: Asked, text: str, mismatch: Mismatch, settings: Settings) -> str:
    def helps(options: dict[str, str]) -> bool:
        try:
            other = api.check(asked.params, text, asked.options | options, settings)
        except ConstraintError:
            return False
        return other is None or (key is not None and other.offset >= key.end())

    offset = mismatch.offset
    key = next((key for key in _KEY.finditer(text) if key.end() > offset), None)
    if not mismatch.found:
        return "The output stops before it is complete. If it ran out of tokens, raise max_tokens."
    if mismatch.allows_end:
        return "The model wants to say more after its answer. The constraint ends it there, which does no harm."
    if key is not None and not text[offset : key.start()].strip(", \t\r\n"):
        if helps({"guided_key_order": "any"}):
            return f'The model wants the key {key[1]} here. Reorder the schema, or set guided_key_order to "any".'
        if helps({"guided_key_order": "any", "guided_extra_keys": "allow"}):
            return (
                f'The schema forbids the key {key[1]}. Declare it, or set guided_extra_keys to "allow". {_SHOW_SCHEMA}'
            )
        return f"The schema forbids the key {key[1]} here. Declare it, or name the right keys in the prompt."
    if scalar := _QUOTED_SCALAR.match(text, offset):
        return f"The model writes {scalar[0]} as a string. Allow a string there, or show a bare value in the prompt."
    if text.startswith("null", offset):
        return 'The model has no value for this field. Add "null" to its type, or do not require it.'
    if mismatch.found == "}":
        return f"The model leaves out a key that is required, and will have to invent its value. {_SHOW_SCHEMA}"
    if '"' in mismatch.allowed and mismatch.allowed.strip() == '"' and not mismatch.allows_other_characters:
        return "A string has to begin or end here. Check the field's type, its maxLength and its enum."
    return f"The value is outside what the schema allows here. {_SHOW_SCHEMA}"
