"""Templates for the fixed text of a call, as regexes that both the constraint and the reader use.

A template is literal text, in which `~` stands for optional whitespace and `#` for a number. None ends in either, so a
reader knows where a match ends without looking further. A tuple of templates stands for any one of them.
"""

import re

Template = str | tuple[str, ...]

_PLACEHOLDERS = {"~": r"[ \t\r\n]{0,16}", "#": "[0-9]{1,9}"}


def pattern_of(template: Template) -> str:
    if isinstance(template, tuple):
        return f"(?:{'|'.join(map(pattern_of, template))})"
    return "".join(_PLACEHOLDERS.get(character) or re.escape(character) for character in template)
