"""Pydantic's URLs as patterns. It parses them as browsers do, which differs both ways from the format `uri`."""

import re
from typing import Any

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
# A host whose last label starts with a digit would be read as an address.
_NAME = r"(?:[0-9A-Za-z_ß-öø-ÿ-]+\.)*[A-Za-z][0-9A-Za-z_-]*"
_GROUPS = r"[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{1,4})"
_IPV6 = rf"\[(?:{_GROUPS}{{7}}|(?:{_GROUPS}{{0,3}})?::(?:{_GROUPS}{{0,2}})?)\]"
_PORT = r"(?::(?:\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?"
_HOST = rf"(?:{_NAME}|{_OCTET}(?:\.{_OCTET}){{3}}|{_IPV6}){_PORT}"
_USER = r"(?:[0-9A-Za-z._~!$&'()*+;=%:-]+@)?"
_REST = r"[^\x00-\x20\\]*"
_ANY_SCHEME = "[A-Za-z][0-9A-Za-z+.-]*"
_NEEDING_A_HOST = "(?i:https?|wss?|ftp)"


def pattern(schema: Any) -> str:
    scheme = "|".join(map(re.escape, schema.get("allowed_schemes") or ())) or _ANY_SCHEME
    more_hosts = f"(?:,{_USER}{_HOST})*" if schema["type"] == "multi-host-url" else ""
    options = [f"(?!(?i:file):)(?:{scheme})://{_USER}{_HOST}{more_hosts}(?:[/?#]{_REST})?"]
    if not (schema.get("host_required") or more_hosts):
        options.append(f"(?!{_NEEDING_A_HOST}:)(?:{scheme}):(?:///|(?!//)){_REST}")
    return f"^(?:{'|'.join(options)})$"
