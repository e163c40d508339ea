"""The repeat guard: it finds the tokens that a grammar allows but that would repeat a free key or a unique item.

Trying every token would take a second. The assembler tells which ones can end a member, or leave it scarce. Those are
the suspects, and depend on nothing that has been seen. A suspect is tried only if it spells an earlier member.
"""

from typing import Final, final

from ..bitmasks import Mask, difference, set_bits
from ..language.arena import current_arena
from ..language.derivatives import byte_set, first_bytes
from ..language.nodes import Node
from ..plan import Traits
from ..recognizer import numbers
from ..recognizer.atoms import open_atom
from ..recognizer.parses import ParseState
from ..recognizer.scopes import OpenMember, OpenScopes
from ..recognizer.search import can_finish
from ..recognizer.strings import is_in_string
from .assembler import LATER_MEMBER, NEW_MEMBER, OPEN_MEMBER, Assembler, Assembly
from .suspects import Group, Suspects

_WORDS: Final = (b"true", b"false", b"null")
_AFTER_BACKSLASH: Final = byte_set(b'"\\/bfnrtu')
_QUOTE: Final = byte_set(b'"')


@final
class _Risks:
    """The suspects of one assembly, for each risk from the most involved one down, as far as they have been needed."""

    def __init__(self, mask: Mask, *, in_string: bool | None) -> None:
        self.safer, self.in_string = mask, in_string
        self.suspects: list[list[Suspects]] = []


@final
class RepeatGuard:
    def __init__(self, assembler: Assembler, traits: Traits) -> None:
        self.assembler, self.recognizer, self.tables = assembler, assembler.recognizer, assembler.tables
        self._has_markup, self._tokens = traits.has_markup, self.tables.vocabulary.tokens
        # How many scopes one token can be in. Markup does not end them with brackets.
        self._reach = 1 << 30 if traits.has_markup else self.tables.vocabulary.most_closing_brackets + 1

    def forbidden(self, state: ParseState, assembly: Assembly) -> list[int]:
        watched = [parse.scopes for parse in state if parse.scopes is not None and parse.scopes.frame.has_seen]
        if not watched and not assembly.has_two_members:
            return []
        groups: list[Group] = []
        for suspects in self._suspects(assembly, LATER_MEMBER):
            groups += suspects.groups()
        if watched:
            groups += self._in_new_member(watched, assembly) + self._in_open_member(watched, assembly)
        forbidden: list[int] = []
        tried: set[int] = set()
        for group in groups:
            if group[0] not in tried:
                tried.add(group[0])
                current_arena().deadline.check()
                if not can_finish(self.recognizer, self.recognizer.after(state, self._tokens[group[0]])):
                    forbidden += group
        return forbidden

    def _in_new_member(self, watched: list[OpenScopes], assembly: Assembly) -> list[Group]:
        groups: list[Group] = []
        for suspects in self._suspects(assembly, NEW_MEMBER):
            members = [member for scopes in watched for member in scopes.members(self._reach) + scopes.at_risk()]
            seen_sets = list({member.seen for member in members if member.seen.size})
            groups += suspects.groups() if self._has_markup else suspects.beginning(seen_sets)
        return groups

    def _in_open_member(self, watched: list[OpenScopes], assembly: Assembly) -> list[Group]:
        groups: list[Group] = []
        for scopes in watched:
            if not scopes.frame.is_writing:
                continue
            every = self._suspects(assembly, OPEN_MEMBER)
            if numbers.ends_in_long_fraction(scopes.text) and scopes.at_risk():
                # Its terminal has many texts left, but they may all have one value.
                every = self._between(assembly.mask, Mask(self.tables.nothing), in_string=_in_string(assembly.state))
            for suspects in every:
                for member in scopes.at_risk():
                    groups += _spellers(suspects, member)
        return groups

    def _suspects(self, assembly: Assembly, risk: int) -> list[Suspects]:
        """The tokens for which this is the most involved risk that they cannot avoid."""
        if not isinstance(risks := assembly.suspects, _Risks):
            risks = assembly.suspects = _Risks(assembly.mask, in_string=_in_string(assembly.state))
        while len(risks.suspects) <= LATER_MEMBER - risk:
            safer = self.assembler.safer_than(assembly.state, LATER_MEMBER - len(risks.suspects))
            risks.suspects.append(self._between(risks.safer, safer, in_string=risks.in_string))
            risks.safer = safer
        return risks.suspects[LATER_MEMBER - risk]

    def _between(self, larger: Mask, smaller: Mask, *, in_string: bool | None) -> list[Suspects]:
        """The tokens that only the larger mask has. Those of the bases are shared with other plans."""
        tables, found = self.tables, list[Suspects]()
        added = tuple([token for token in larger.added if not smaller.allows(token)])
        for key in [(larger.base, smaller.base, in_string)] * (larger.base is not smaller.base) + [
            (added, in_string)
        ] * bool(added):
            if (suspects := tables.suspects.get(key)) is None:
                mask = bytearray(tables.nothing if key[0] is added else difference(larger.base, smaller.base))
                set_bits(mask, added if key[0] is added else ())
                suspects = Suspects(tables.vocabulary, bytes(mask), in_string=in_string)
                tables.count((key, suspects.mask, bytes(mask)))
                tables.suspects[key] = suspects
            if suspects.count:
                found.append(suspects)
        return found


def _spellers(suspects: Suspects, member: OpenMember) -> list[Group]:
    text = member.text or b""
    if member.is_key:
        return suspects.going_on(text, member.seen, is_key=True)
    atom = open_atom(text)
    return (
        suspects.beginning([member.seen])
        if not atom or atom in _WORDS
        else suspects.going_on(atom, member.seen, is_key=False)
    )


def _in_string(state: ParseState) -> bool | None:
    """Whether the output is in a JSON string. None if that is not certain, or if it may be right after a backslash."""
    rests = [parse.lexer_state for parse in state if not isinstance(parse.lexer_state, bytes)]
    if any(isinstance(r, Node) and not first_bytes(r) & ~_AFTER_BACKSLASH and first_bytes(r) != _QUOTE for r in rests):
        return None
    modes = {is_in_string(rest) for rest in rests}
    return modes.pop() if len(modes) == 1 else None
