"""The formats that are enforced: those of strings as regexes, those of integers as ranges. Others are annotations."""

from dataclasses import replace
from fractions import Fraction
from functools import cache

from ...language.automata import intersect
from ...language.nodes import ANYTHING, EMPTY, Node
from ...language.reading import Reading
from ..regex import read_regex
from .numbers import number_language
from .shapes import Bound, Numbers

_HEX = "[0-9a-fA-F]"

# RFC 3339. Clients reject the year 0 and leap seconds, so neither is written.
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_MONTH_DAY = r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DATE = rf"(?:{_YEAR}-{_MONTH_DAY}|(?:\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_LOCAL_TIME = rf"{_CLOCK}:[0-5]\d(?:\.\d+)?"
_ZONE = f"(?:[zZ]|[+-]{_CLOCK})"
_TIME = _LOCAL_TIME + _ZONE
_HOURS = r"T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)"
_DURATION = rf"P(?:(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)(?:{_HOURS})?|{_HOURS}|\d+W)"

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_H16 = f"{_HEX}{{1,4}}"
_LS32 = f"(?:{_H16}:{_H16}|{_IPV4})"
_IPV6_TAILS = [*(f"(?:{_H16}:){{{count}}}{_LS32}" for count in range(5, -1, -1)), _H16, ""]
_IPV6 = "(?:{})".format(
    "|".join(
        [f"(?:{_H16}:){{6}}{_LS32}", f"::{_IPV6_TAILS[0]}"]
        + [f"(?:(?:{_H16}:){{0,{count}}}{_H16})?::{tail}" for count, tail in enumerate(_IPV6_TAILS[1:])]
    )
)
_IPV4_INTERFACE = rf"{_IPV4}(?:/(?:[12]?\d|3[0-2]))?"
_IPV6_INTERFACE = rf"{_IPV6}(?:/(?:[1-9]?\d|1[01]\d|12[0-8]))?"
_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_ATOM = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
_EMAIL = rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})+"
_HOSTNAME = rf"(?=.{{0,253}}\Z){_LABEL}(?:\.{_LABEL})*"
_POINTER = "(?:/(?:[^~/]|~[01])*)*"


def _uri(letters: str, *, relative: bool) -> str:
    """RFC 3986, or RFC 3987 with more `letters`."""

    def of(others: str) -> str:
        return f"(?:[a-zA-Z0-9._~!$&'()*+,;={letters}{others}-]|%{_HEX}{{2}})"

    authority = rf"//(?:{of(':')}*@)?(?:\[{_IPV6}\]|{of('')}*)(?::\d*)?(?:/{of(':@/')}*)?"
    path = f"{of(':@')}{of(':@/')}*"
    ending = rf"(?:\?{of(':@/?')}*)?(?:#{of(':@/?')}*)?"
    absolute = f"[a-zA-Z][a-zA-Z0-9+.-]*:(?:{authority}|/?(?:{path})?)"
    reference = f"{authority}|/(?:{path})?|(?:{of('@')}+(?:/{of(':@/')}*)?)?"
    return f"(?:{absolute}|{reference}){ending}" if relative else absolute + ending


def _base64(signs: str, padding: str) -> str:
    digit = f"[A-Za-z0-9{signs}]"
    return f"(?:{digit}{{4}})*(?:{digit}{{2}}(?:==){padding}|{digit}{{3}}={padding})?"


def _uuid(version: str, variant: str) -> str:
    return f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-{variant}{_HEX}{{3}}-{_HEX}{{12}}"


_INTERNATIONAL = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U00010000-\U0001fffd\U00020000-\U0002fffd"
_VARIABLE = r"\w+(?:\.\w+)*(?::[1-9]\d{0,3}|\*)?"

# What every regex dialect reads: no flags, look-around or backreferences, and groups two deep.
_RANGE = r"(?:a-[f-z]|A-[F-Z]|[01]-[1-9]|[\w .,:;@#%+*?/=!$(){}]|\\[dwsDWS.\\/\[\]-])"
_SINGLE = rf"(?:[^\\()\[\]{{}}*+?|^$\x00-\x1f]|\\[dwsDWSnt.\\/()\[\]{{}}*+?|^$-]|\[\^?{_RANGE}+-?\])"
_QUANTIFIER = r"(?:(?:[*+?]|\{\d{1,2},?\}|\{[01],[1-9]\d?\}|\{[2-9],[1-9]\d\}|\{2,[2-9]\})\??)?"


def _safe_regex(depth: int) -> str:
    group = rf"|\((?:\?:)?{_safe_regex(depth - 1)}\)" if depth else ""
    return f"(?:[|^$]|(?:{_SINGLE}{group}){_QUANTIFIER})*"


FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[tT]{_TIME}",
    # OpenAPI's registry has those without a zone, and Ajv those in which it is optional.
    "time-local": _LOCAL_TIME,
    "date-time-local": f"{_DATE}[tT]{_LOCAL_TIME}",
    "iso-time": f"{_LOCAL_TIME}{_ZONE}?",
    "iso-date-time": f"{_DATE}[tT ]{_LOCAL_TIME}{_ZONE}?",
    "duration": _DURATION,
    "email": _EMAIL,
    "idn-email": _EMAIL,
    "hostname": _HOSTNAME,
    "idn-hostname": _HOSTNAME,
    "ipv4": _IPV4,
    "ipv6": _IPV6,
    "ipvanyaddress": f"{_IPV4}|{_IPV6}",
    "ipv4interface": _IPV4_INTERFACE,
    "ipv6interface": _IPV6_INTERFACE,
    "ipvanyinterface": f"{_IPV4_INTERFACE}|{_IPV6_INTERFACE}",
    "uri": _uri("", relative=False),
    "uri-reference": _uri("", relative=True),
    "iri": _uri(_INTERNATIONAL, relative=False),
    "iri-reference": _uri(_INTERNATIONAL, relative=True),
    "uri-template": rf"(?:[!#$&(-;=?-\[\]_a-z~]|%{_HEX}{{2}}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*",
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(?:0|[1-9]\d*)(?:#|{_POINTER})",
    "regex": _safe_regex(2),
    "uuid": _uuid(_HEX, _HEX),
    **{f"uuid{version}": _uuid(version, "[89abAB]") for version in "1345678"},
}
INTEGER_RANGES = {
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64, 128)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64, 128)},
    **{f"{name}{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name in ("sint", "sfixed") for bits in (32, 64)},
    **{f"fixed{bits}": (0, 2**bits - 1) for bits in (32, 64)},
    "uint": (0, 2**64 - 1),
}
_DECIMAL = r"-?(?:0|[1-9]\d{0,199})(?:\.\d{1,100})?(?:[eE][+-]?\d\d?)?"
# Numbers and bytes as protocol buffers and OpenAPI put them into a string. Those in `INTEGER_RANGES` may be too.
ENCODINGS = {
    "decimal": _DECIMAL,
    **dict.fromkeys(["float", "double"], f"{_DECIMAL}|NaN|-?Infinity"),
    **dict.fromkeys(["byte", "base64"], _base64("+/", "")),
    "base64url": _base64(r"_\-", "?"),
}
# For each format, more than any validator takes for it. What is not in there is sure to fail.
_SUPERSETS = {
    "date": r"\d{4}-\d\d-\d\d",
    "time": r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:[zZ]|[+-][\d:]+)?",
    "date-time": r"\d{4}-\d\d-\d\d[tT\s]\d\d:.*",
    "duration": r"[+-]?P[\dYMWDTHS.,+-]+",
    "email": ".*@.*",
    "hostname": r"[^:@/\s]*",
    "ipv4": r"\d+\.\d+\.\d+\.\d+",
    "ipv6": rf"(?:{_HEX}{{0,4}}:){{7}}{_HEX}{{0,4}}|[\da-fA-F:]*(?:::[\da-fA-F:.]*|:[\d.]+\.\d+\.\d+)",
    "uri": "[a-zA-Z][a-zA-Z0-9+.-]*:.*",
    "json-pointer": "(?:/.*)?",
    "uuid": rf"(?:urn:uuid:)?{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
}
NARROWED = {
    "regex": "a regex is limited to a subset that every dialect reads",
    "idn-email": "an address is limited to ASCII",
    "idn-hostname": "a host name is limited to ASCII",
}


@cache
def language(name: str) -> Node:
    if name in INTEGER_RANGES:
        return number_language(replace(integer_range(name), step=Fraction(1), integer=True)).language
    return read_regex(f"(?a){FORMATS.get(name) or ENCODINGS[name]}", Reading())


def integer_range(name: str) -> Numbers:
    low, high = INTEGER_RANGES[name]
    return Numbers(low=Bound(Fraction(low), exclusive=False), high=Bound(Fraction(high), exclusive=False))


@cache
def superset(name: str) -> Node:
    return read_regex(f"(?as){_SUPERSETS[name]}", Reading()) if name in _SUPERSETS else ANYTHING


def share_no_string(names: list[str]) -> bool:
    return len(set(names)) > 1 and intersect(map(superset, names)) is EMPTY
