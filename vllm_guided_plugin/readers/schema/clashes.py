"""Names the keywords that leave a schema with no value."""

from collections.abc import Callable, Iterator

from .formulas import All, Conjunction, Formula

_MOST_KEYWORDS = 30


def clash(conjunction: Conjunction, is_empty: Callable[[Conjunction], bool]) -> str:
    """A phrase with a set of keywords that allows nothing, and from which none can be taken. It may be empty."""
    keywords = dict(_keywords(conjunction, "", set()))
    if len(keywords) > _MOST_KEYWORDS:
        return ""
    for part in list(keywords):
        if is_empty(tuple(other for other in keywords if other is not part)):
            del keywords[part]
    names = [repr(name) for name in dict.fromkeys(keywords.values()) if name]
    if len(keywords) == 1 or not names:
        return "".join(f"{name} allows nothing" for name in names)
    if len(names) == 1:
        return f"two uses of {names[0]} clash"
    advice = "; if the branches overlap, write anyOf" * ("oneOf" in keywords.values())
    return f"{', '.join(names[:-1])} and {names[-1]} clash{advice}"


def _keywords(parts: Conjunction, keyword: str, seen: set[Formula]) -> Iterator[tuple[Formula, str]]:
    """The formulas that always apply, each with the keyword that it comes from."""
    for part in parts:
        if part in seen:
            continue
        seen.add(part)
        if isinstance(part, All) and part.keywords:
            for inner, name in zip(part.parts, part.keywords, strict=True):
                yield from _keywords((inner,), name, seen)
        elif isinstance(part, All) and keyword in ("", "allOf"):
            yield from _keywords(tuple(part.parts), keyword, seen)
        else:
            yield part, keyword
