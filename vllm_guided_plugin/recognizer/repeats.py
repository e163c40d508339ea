"""Finds the tokens that a grammar allows but that would repeat a free key or a unique item, at once or unavoidably.

Trying every token would take a second. A token is only tried if it goes on spelling an earlier member, starts to
spell one, or commits the output to another member where they may have run out.
"""

import math
from collections.abc import Iterator

from ..bitmasks import allows
from ..language.arena import current_arena
from ..language.automata import is_endless_string
from ..language.nodes import Scope
from ..plan import Traits
from ..vocabulary import Vocabulary
from . import numbers, tokens
from .memory import Memory, Seen, first_atom, open_atom, unescaped
from .parses import Parse, ParseState
from .recognizer import Recognizer
from .search import can_finish
from .spellings import Spellings
from .strings import is_in_string

# Tokens that can repeat a member with no help from earlier ones, and those that can use up the last one.
_TWO_KEYS, _TWO_ITEMS = rb'".*:.*,.*".', rb'".*,.*".*"'
# A token that holds a whole key that is not empty, after a comma.
NEXT_KEY = rb',\s*"[^"]+"'
# In markup, a token that holds a whole key with what comes before and after it.
_WHOLE_NAME = rb'[=">][A-Za-z_][\w.-]*[>"<]'
_WHOLE_MEMBER = rb'".*".*,|\[.*,'
# From inside a string and from outside: tokens that leave for the next member, and those that also begin it.
_LEAVES_FOR_NEXT, _COMMA = rb'".*,', rb","
_BEGINS_NEXT, _COMMA_AND_MORE = rb'".*,\s*\S', rb",\s*\S"
# Tokens that may finish a member without adding anything that tells it from the others.
_PUNCTUATION = rb'\A(?!\s+\Z|\d+\Z)[^"]*"?\Z|".*,\s*\S'
# Tokens that hide a character behind an escape which it does not need: as they open a string, or before they end one.
_OPENS_WITH_ESCAPE, _ESCAPE_THEN_QUOTE = rb'"\\(?:[u/]|\Z)', rb'\\[u/].*"'
_QUOTE, _ESCAPE, _ANY = rb'"', rb"\\", rb"."
PATTERNS = [_TWO_KEYS, _TWO_ITEMS, _WHOLE_MEMBER, _LEAVES_FOR_NEXT, _COMMA, _BEGINS_NEXT, _COMMA_AND_MORE, _PUNCTUATION]
PATTERNS += [NEXT_KEY, _WHOLE_NAME, _OPENS_WITH_ESCAPE, _ESCAPE_THEN_QUOTE, _QUOTE, _ESCAPE, _ANY]
_MOST_REMEMBERED = 100


class RepeatGuard:
    def __init__(self, recognizer: Recognizer, vocabulary: Vocabulary, traits: Traits) -> None:
        self.recognizer, self.vocabulary = recognizer, vocabulary
        # Whether the grammar has unique items, or an object with only a few possible free keys.
        self.can_run_out = can_run_out = traits.can_run_out
        self._has_only_endless_members = traits.has_only_endless_members
        # How many scopes one token can be in. Markup does not end them with brackets.
        self._reach = math.inf if traits.has_markup else tokens.most_closing_brackets(vocabulary) + 1
        escapes = [_ESCAPE_THEN_QUOTE, *[_OPENS_WITH_ESCAPE] * (not traits.has_only_endless_members)]
        self.once_seen = [_WHOLE_NAME] * traits.has_markup + [p for p in escapes if len(vocabulary.matching(p))]
        self.always = [
            p for p in (_TWO_KEYS, _TWO_ITEMS, *[_WHOLE_MEMBER] * can_run_out) if len(vocabulary.matching(p))
        ]

    def forbidden(self, state: ParseState, mask: bytes) -> list[int]:
        watched = [p for p in state if p.memory and (p.memory.has_seen or self.can_run_out)]
        if not watched and not self.always:
            return []
        vocabulary, patterns, singles = self.vocabulary, {*self.always, *self.once_seen}, set[int]()
        for parse in watched:
            assert parse.memory is not None
            risks = parse.memory.at_risk()
            patterns.update(self._patterns(parse, risks))
            singles.update(self._spellers(parse, risks))
        if not singles and not patterns:
            return []
        spellers = tuple([token for token in singles if allows(mask, token) and vocabulary.tokens[token]])
        in_string = _mode(watched)
        if in_string is None:
            groups = [[token] for token in spellers]
        else:
            groups = list(tokens.grouped(vocabulary, spellers, in_string))
        for pattern in patterns:
            if in_string is None:
                groups += [[token] for token in tokens.allowed_matching(vocabulary, pattern, mask)]
            else:
                groups += tokens.grouped(vocabulary, tokens.allowed_matching(vocabulary, pattern, mask), in_string)
        recognizer, deadline, verdicts = self.recognizer, current_arena().deadline, dict[int, bool]()
        for token, *_ in groups:
            if token not in verdicts:
                deadline.check()
                verdicts[token] = can_finish(recognizer, recognizer.after(state, vocabulary.tokens[token]))
        return [token for group in groups if not verdicts[group[0]] for token in group]

    def _patterns(self, parse: Parse, risks: list[Memory]) -> Iterator[bytes]:
        """For the tokens whose punctuation may end a member or begin one."""
        assert parse.memory is not None
        for memory in parse.memory.scopes(self._reach):
            is_tight = memory.seen.size + 2 >= memory.scope.room
            if (memory.scope.keyed and not is_tight) or memory.scope.room == Scope.ENDLESS:
                continue
            if is_in_string(parse.head):
                yield _LEAVES_FOR_NEXT if is_tight else _BEGINS_NEXT
                continue
            yield _COMMA if is_tight else _COMMA_AND_MORE
            if memory.text is None or not memory.seen.size or memory in risks:
                yield _PUNCTUATION
        for memory in risks:
            # An escape hides which character is being written, so the members' spellings say nothing about it.
            text = memory.text or b""
            if unescaped(text + b"0") == unescaped(text) or text.endswith(b"\\"):
                yield _QUOTE if is_endless_string(parse.head) else _ANY
            elif open_atom(text)[:1] == b'"' and not is_endless_string(parse.head):
                yield _ESCAPE

    def _spellers(self, parse: Parse, risks: list[Memory]) -> Iterator[int]:
        """The tokens that start or go on to spell an atom of an earlier member."""
        assert parse.memory is not None
        for memory in parse.memory.scopes(self._reach):
            if memory.seen.size and (memory.text is None or memory in risks):
                yield from self._openers(memory.seen.older_atoms)
                yield from self._openers(memory.seen.recent_atoms)
        for memory in risks:
            # A token that stays in an endless string is always safe, which leaves only those with a quote.
            among = tokens.spellings(self.vocabulary, b'"' if is_endless_string(parse.head) else b"")
            written = unescaped(memory.text or b"")
            written = written if memory.scope.keyed else open_atom(written)
            yield from self._followers(memory.seen.older_atoms, written, among)
            yield from self._followers(memory.seen.recent_atoms, written, among)
            if memory.seen.has_numbers and (not written or numbers.is_number(written)):
                yield from self._digits(memory.seen, written)

    def _digits(self, seen: Seen, written: bytes) -> Iterator[int]:
        """The tokens of digits after which a number could still turn out to be an earlier one."""
        among, pending = tokens.spellings(self.vocabulary, b""), [b""]
        for start in pending:
            for longer in [start + b"%d" % digit for digit in range(10)]:
                if among.has_prefix(longer) and seen.has_prefix(written + longer):
                    pending.append(longer)
                    yield from self.vocabulary.ids.get(longer, ())

    def _followers(self, atoms: Spellings, written: bytes, among: Spellings) -> list[int]:
        if not (atoms.ordered and atoms.has_prefix(written)):
            return []
        if (found := atoms.followers.get((written, among))) is None:
            if len(atoms.followers) >= _MOST_REMEMBERED:
                atoms.followers.clear()
            found = atoms.followers[written, among] = list(self._walk_followers(atoms, written, among))
        return found

    def _walk_followers(self, atoms: Spellings, written: bytes, among: Spellings) -> Iterator[int]:
        """The tokens that go on spelling one of `atoms`. Only branches that both have are walked."""
        ids, pending = self.vocabulary.ids, [written]
        while pending:
            for longer in atoms.branches(pending.pop()):
                if not among.has_prefix(rest := longer[len(written) :]):
                    continue
                pending.append(longer)
                for token in among.starting_with(rest) if longer in atoms else [rest]:
                    yield from ids.get(token, ())

    def _openers(self, atoms: Spellings) -> list[int]:
        """The tokens in which a quote begins the spelling of an earlier string."""
        if atoms.openers is None:
            starts = tokens.by_quoted_start(self.vocabulary)
            candidates = [pair for two in atoms.branches(b'"') for pair in starts.get(two, ())]
            if self._has_only_endless_members:
                candidates = [(start, id) for start, id in candidates if b'"' in start[1:]]
            atoms.openers = [id for start, id in candidates if atoms.has_prefix(first_atom(start))]
        return atoms.openers


def _mode(parses: list[Parse]) -> bool | None:
    """Whether the output is in a string, if that is certain."""
    texts = [m.text for parse in parses if parse.memory for m in parse.memory.scopes(1) if m.text is not None]
    if texts:
        return None if texts[0].endswith(b"\\") else open_atom(texts[0]).startswith(b'"')
    modes = {is_in_string(parse.head) for parse in parses if type(parse.head) is not bytes}
    return modes.pop() if len(modes) == 1 else None
