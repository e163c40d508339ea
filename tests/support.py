"""What the tests share: real vocabularies, and ways to drive the masks."""

import base64
import json
import math
import random
from fractions import Fraction
from functools import cache
from importlib.resources import files

import jsonschema
import numpy as np
import referencing

from vllm_guided_plugin.bitmasks import allows, to_flags
from vllm_guided_plugin.constraint import LENIENT_TOOLS, Constraint, LenientTools
from vllm_guided_plugin.language.sources import source_for
from vllm_guided_plugin.planning import Planner
from vllm_guided_plugin.planning.routing import make_plan
from vllm_guided_plugin.planning.texts import follow
from vllm_guided_plugin.runtime import Masker
from vllm_guided_plugin.runtime.drafts import Drafted, masks_along
from vllm_guided_plugin.settings import Settings
from vllm_guided_plugin.vocabulary import Vocabulary

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARITHMETIC = """
    ?start: expression
    ?expression: term (("+" | "-") term)*
    ?term: factor (("*" | "/") factor)*
    ?factor: NUMBER | "-" factor | "(" expression ")"
    %import common.NUMBER
"""
STRING, INTEGER = {"type": "string"}, {"type": "integer"}
# Tokens that span JSON's punctuation in ways that real vocabularies do only now and then.
AWKWARD = ['"a"', '"a":', '":"', '","', '","a', '"}', '"]', '",', "1,", "1,1", "[]", "[],[]", "{}", '{"', '{"a', "ab"]
AWKWARD += ['"":0,""', '"",""', "],", "},{", ", ", "  ", "12", "true", "null", ".0", 'a"', 'b",', "é", "\\n", '["a",']


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def formatted(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


@cache
def small_vocabulary():
    tokens = [*(bytes([byte]) for byte in range(256)), *(token.encode() for token in AWKWARD), b"", b"", b""]
    end = len(tokens) - 3
    return Vocabulary(tokens, {"<eos>": end, "<|call|>": end + 1, "<|sep|>": end + 2}, {}, end, "byte-level BPE")


@cache
def tekken_vocabulary():
    pieces = json.loads((files("mistral_common") / "data/tekken_240911.json").read_text())["vocab"][:130_072]
    tokens = [b""] * 1000 + [base64.b64decode(piece["token_bytes"]) for piece in pieces]
    return Vocabulary(tokens, {"<s>": 1, "</s>": 2}, {}, 2, "Tekken")


@cache
def masker_for(vocabulary, settings=None):
    return Masker(Planner(vocabulary, settings))


class Guided:
    """A constraint, planned in this process, with the masks that it gives."""

    def __init__(self, kind, value, engine=None, vocabulary=None, settings=None, style=None, lenient=(), **options):
        self.vocabulary = vocabulary or small_vocabulary()
        self.masker = masker_for(self.vocabulary, settings)
        options = {f"guided_{name}": value for name, value in options.items()}
        options |= {"guided_decoding_backend": f"{engine}:no-fallback"} if engine else {}
        constraint = Constraint.of(
            kind, value, options | {LENIENT_TOOLS: LenientTools(lenient)}, settings, **(style or {})
        )
        self.plan = make_plan(self.vocabulary, settings or Settings(), constraint)
        self.source = source_for(self.plan.quotes, options)

    def open(self, stops=None):
        return self.masker.open(self.plan, stops, self.source)

    def tokens(self, text):
        return self.vocabulary.fewest_tokens(text.encode())

    def after(self, text):
        matcher = self.open()
        assert matcher.accept(self.tokens(text)), text
        return matcher

    def accepts(self, text):
        matcher = self.open()
        accepted = matcher.accept([*self.tokens(text), self.vocabulary.eos])
        assert matcher.error is None, (text, matcher.error)
        return accepted

    def follow(self, text):
        return follow(self.vocabulary, Settings(), self.plan, self.vocabulary.view(self.plan.traits.view).spelled(text))

    def closing_mask(self, matcher, budget):
        return self.masker.closing_mask(matcher, budget).dense()

    def masks_along(self, matcher, drafts, budget=None):
        """Before each draft and after the last, with None where that does not matter."""
        masks = [None] * (len(drafts) + 1)
        masks_along(self.masker, [Drafted(matcher, 0, [], drafts, budget)], masks)
        return [mask and mask.dense() for mask in masks]

    def allowed(self, mask):
        return np.flatnonzero(to_flags(mask, len(self.vocabulary.tokens))).tolist()

    def text(self, tokens):
        names = {token: name.encode() for name, token in self.vocabulary.special.items()}
        return b"".join(self.vocabulary.tokens[token] or names[token] for token in tokens).decode()

    def walk(self, seed, limit=120, favourites='""",,:}]{[01ab-.'):
        """A random output, or None if it was cut. Fails on a dead end."""
        rng, matcher = random.Random(seed), self.open()
        liked = [
            self.vocabulary.ids[c.encode()][0] for c in [*favourites, *AWKWARD] if c.encode() in self.vocabulary.ids
        ]
        liked += [self.vocabulary.eos, *self.vocabulary.special.values()] * 3
        while len(matcher.tokens) < limit:
            mask = matcher.mask()
            choices = [token for token in liked if allows(mask, token)] if rng.random() < 0.8 else []
            assert matcher.advance(rng.choice(choices or self.allowed(mask))), (matcher.error, matcher.tokens)
            if matcher.is_finished:
                return self.text(matcher.tokens[:-1])
        return None

    def closed_output(self, seed, budget):
        """A random output that `guided_finish` has to end within `budget` tokens. Short tokens are favoured."""
        rng, matcher, lengths = random.Random(seed), self.open(), self.vocabulary.lengths
        while not matcher.is_finished:
            assert len(matcher.tokens) < budget, self.text(matcher.tokens)
            allowed = np.array(self.allowed(self.closing_mask(matcher, budget - len(matcher.tokens))))
            short = allowed[lengths[allowed] == 1]
            token = int(rng.choice(short if len(short) and rng.random() < 0.6 else allowed))
            assert matcher.advance(token), (matcher.error, matcher.tokens)
        return self.text(matcher.tokens[:-1])

    def outputs(self, count, **options):
        return [text for seed in range(count) if (text := self.walk(seed, **options)) is not None]


def load_strictly(text):
    def distinct(pairs):
        assert len(dict(pairs)) == len(pairs), f"a key appears twice in {text}"
        return dict(pairs)

    def finite(number):
        assert math.isfinite(float(number)), text
        return float(number)

    return json.loads(text, object_pairs_hook=distinct, parse_float=finite, parse_constant=finite)


def _decimal_multiple_of(validator, step, value, _):
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


@cache
def _validator_class(base):
    return jsonschema.validators.extend(base, {"multipleOf": _decimal_multiple_of})


def is_valid(schema, value):
    """`jsonschema`'s verdict, with `multipleOf` in decimal: its division of floats rejects 0.07 for 0.01."""
    validator = _validator_class(jsonschema.validators.validator_for(schema))
    return validator(schema, registry=referencing.Registry()).is_valid(value)


def assert_conforms(schema, texts):
    assert texts
    for text in texts:
        assert is_valid(schema, load_strictly(text)), text


def assert_masks_allow_exactly(guided, texts):
    """After every start of one of the texts, the mask is what the list itself allows."""
    texts, tokens = {text.encode() for text in texts}, guided.vocabulary.tokens
    starts = {text[:end] for text in texts for end in range(len(text) + 1)}
    for start in sorted(starts):
        matcher = guided.open()
        assert matcher.accept(list(start)), start
        expected = [token for token, data in enumerate(tokens) if data and start + data in starts]
        assert guided.allowed(matcher.mask()) == expected + [guided.vocabulary.eos] * (start in texts), start
