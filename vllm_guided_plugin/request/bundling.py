"""A schema that refers to files beside it, as one document: what each such `$ref` names becomes a definition."""

import json
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from referencing import Registry
from referencing.exceptions import Unresolvable

from ..errors import ConstraintError
from ..readers.schema.keywords import draft_of
from ..readers.schema.references import readings_of, specification, subschemas

_SUFFIXES = (".json", ".yaml", ".yml")
# A copy loses these, since every reference to them or through them is rewritten.
_IDENTIFYING = ("$schema", "$id", "id", "$anchor", "$defs", "definitions")


class Bundle(NamedTuple):
    schema: Any
    # The other files that went into it.
    files: list[Path]
    # The references to documents that are neither inside it nor beside it, which stay as they are.
    unresolved: list[str]


def bundle(schema: Any, path: Path, load: Callable[[Path], Any]) -> Bundle:
    """`schema` is what `path` holds, and is changed in place. `load` reads another file."""
    return _Bundler(schema, path.resolve(), load).run() if isinstance(schema, dict) else Bundle(schema, [], [])


def _objects_in(schema: Any) -> list[dict[str, Any]]:
    found = [schema] if isinstance(schema, dict) else []
    for each in found:
        found += [inner for _, inner in subschemas(each)]
    return found


def _copied(schema: Any) -> Any:
    copy = json.loads(json.dumps(schema))
    for each in _objects_in(copy):
        for name in _IDENTIFYING:
            each.pop(name, None)
    return copy


def _ignores_siblings(document: Any) -> bool:
    """Up to draft 7, the keywords beside a `$ref` do not count."""
    return (draft_of(document) or 2020) <= 7


class _Bundler:
    def __init__(self, root: dict[str, Any], path: Path, load: Callable[[Path], Any]) -> None:
        self.root, self.path, self.load = root, path, load
        self.documents: dict[Path, Any] = {path: root}
        self.holder = "definitions" if _ignores_siblings(root) else "$defs"
        self.definitions: dict[str, Any] = {}
        self.names: dict[int, str] = {}
        self.waiting: list[tuple[Any, Path]] = [(root, path)]
        self.unresolved: list[str] = []

    def run(self) -> Bundle:
        for schema, path in self.waiting:
            for each in _objects_in(schema):
                self._rewrite(each, path)
        if self.definitions:
            self.root[self.holder] = self._own_definitions() | self.definitions
        return Bundle(self.root, list(self.documents)[1:], self.unresolved)

    def _own_definitions(self) -> dict[str, Any]:
        return own if isinstance(own := self.root.get(self.holder), dict) else {}

    def _rewrite(self, schema: dict[str, Any], path: Path) -> None:
        if path != self.path and (dynamic := schema.keys() & {"$dynamicRef", "$recursiveRef"}):
            raise ConstraintError("unsupported", f"{min(dynamic)} cannot move into another document", path.name)
        if isinstance(schema.get("$ref"), str):
            schema["$ref"] = self._inside(schema["$ref"], path)
            if _ignores_siblings(self.root) and not _ignores_siblings(self.documents[path]) and len(schema) > 1:
                schema["allOf"] = [{"$ref": schema.pop("$ref")}, *schema.get("allOf", ())]
        discriminator = schema.get("discriminator")
        if isinstance(discriminator, dict) and isinstance(mapping := discriminator.get("mapping"), dict):
            for tag, target in mapping.items():
                if isinstance(target, str) and ("#" in target or target.endswith(_SUFFIXES)):
                    mapping[tag] = self._inside(target, path)

    def _inside(self, reference: str, origin: Path) -> str:
        """What stands for the reference in the bundle."""
        address, _, fragment = reference.partition("#")
        if not address and origin == self.path:
            return reference
        path, target = origin, self._lookup(reference, origin)
        if target is not None and origin == self.path:
            return reference
        if target is None and address:
            if (beside := self._file(address, origin)) is None:
                self.unresolved.append(reference)
                return reference
            if beside == self.path:
                return f"#{fragment}"
            path, target = beside, self._lookup(f"#{fragment}", beside)
        if target is None:
            raise ConstraintError("malformed", f"cannot resolve {reference!r}", origin.name)
        if id(target) not in self.names:
            self.names[id(target)] = name = self._free_name(fragment.rpartition("/")[2] or path.name.partition(".")[0])
            self.definitions[name] = _copied(target)
            self.waiting.append((self.definitions[name], path))
        return f"#/{self.holder}/{self.names[id(target)]}"

    def _lookup(self, reference: str, path: Path) -> Any:
        if path not in self.documents:
            self.documents[path] = self.load(path)
        document = self.documents[path]
        for spelling in readings_of(reference):
            try:
                resource = specification(draft_of(document)).create_resource(document)
                return Registry().resolver_with_root(resource).lookup(spelling).contents
            except (Unresolvable, ValueError, TypeError, AttributeError):
                continue
        return None

    def _file(self, address: str, origin: Path) -> Path | None:
        """A relative address starts at the file's folder, and so does one in the folder of the file's `$id`."""
        document = self.documents[origin]
        identifier = document.get("$id", document.get("id")) if isinstance(document, dict) else None
        try:
            if isinstance(identifier, str) and urlsplit(identifier).netloc:
                address = address.removeprefix(urljoin(identifier, "."))
            path = (origin.parent / unquote(address)).resolve()
            is_relative = not urlsplit(address).scheme and not unquote(address).startswith("/")
            return path if is_relative and path.suffix.lower() in _SUFFIXES and path.is_file() else None
        except (ValueError, OSError):
            return None

    def _free_name(self, wanted: str) -> str:
        plain = re.sub(r"[^\w.-]", "_", wanted, flags=re.ASCII)
        names = (f"{plain}_{number}" if number > 1 else plain for number in count(1))
        return next(name for name in names if name not in self.definitions and name not in self._own_definitions())
