"""Drafts from a plan, for a model that is played by a fixed text."""

import json
from functools import cache

import pytest
from call_formats import written
from support import INTEGER, MODEL, STRING, Guided, record

from vllm_guided_plugin.drafting import Drafter, Trail
from vllm_guided_plugin.vocabulary import Vocabulary

ORDER = record(
    customer_name=STRING,
    shipping_address=record(street_name=STRING, postal_code=INTEGER),
    line_items={"type": "array", "items": record(product_name=STRING, unit_count=INTEGER)},
    payment_status={"enum": ["awaiting_payment", "paid_in_full", "refunded_in_part", "cancelled"]},
)
VALUE = {
    "customer_name": "Ana",
    "shipping_address": {"street_name": "Elm", "postal_code": 7},
    "line_items": [{"product_name": "Tea", "unit_count": 2}, {"product_name": "Jam", "unit_count": 1}],
    "payment_status": "awaiting_payment",
}
SPACINGS = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}, {"indent": "\t"}]


@cache
def tokenizer_and_vocabulary():
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    return tokenizer, Vocabulary.of(tokenizer)


class Model:
    def __init__(self, kind, constraint, **options):
        self.tokenizer, vocabulary = tokenizer_and_vocabulary()
        self.guided = Guided(kind, constraint, vocabulary=vocabulary, **options)
        self.guided.open().cache.clear()
        self.drafter = Drafter(self.guided.masker, self.tokenizer.encode, 6)

    def write(self, text, guesses=True):
        """The tokens for each pass. `drafted` is then the text of every draft."""
        tokens, matcher, trail = [*self.tokenizer.encode(text), self.guided.vocabulary.eos], self.guided.open(), Trail()
        drafts, passes, self.drafted = [], 0, []
        while not matcher.is_finished:
            rest = tokens[len(matcher.tokens) :]
            right = next((n for n, token in enumerate(drafts) if token != rest[n]), len(drafts))
            assert matcher.accept(rest[: right + 1])
            drafts, passes = self.drafter.draft(matcher, trail, guesses), passes + 1
            assert matcher.valid_prefix(drafts) == drafts
            self.drafted.append(self.tokenizer.decode(drafts))
        return len(tokens) / passes


@pytest.mark.parametrize("key_order", ["required", "any"])
@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_new_schema_is_drafted_in_the_output_s_own_spacing(spacing, key_order):
    assert Model("json", ORDER, key_order=key_order).write(json.dumps(VALUE, **spacing)) > 2.5


def test_the_usual_order_and_spacing_are_learnt():
    model, text = Model("json", ORDER, key_order="any"), json.dumps(dict(reversed(VALUE.items())), indent=4)
    first, *_, last = (model.write(text) for _ in range(3))
    assert first < last and model.drafted[0].startswith('\n    "payment_status"')


def test_no_value_of_one_output_is_drafted_for_another():
    secret = VALUE | {"customer_name": "Zbigniew Quux", "payment_status": "refunded_in_part"}
    told, untold = Model("json", ORDER), Model("json", ORDER | {"title": "other"}, patterns="whole")
    drafted = []
    for model, earlier in ((told, secret), (untold, VALUE)):
        model.guided.open().cache.clear()
        for _ in range(3):
            model.write(json.dumps(earlier))
        model.write(json.dumps(VALUE | {"customer_name": "Zbig"}))
        drafted.append(model.drafted)
    assert drafted[0] == drafted[1]


def test_the_rest_of_an_enum_value_and_a_grammar_s_literals():
    model = Model("json", ORDER)
    model.write(json.dumps(VALUE), guesses=False)
    assert any(draft.endswith('_payment"}') for draft in model.drafted)
    grammar = 'root ::= "The answer to your question is " [0-9]+ ", and that is all there is to say."'
    assert Model("grammar", grammar).write("The answer to your question is 7, and that is all there is to say.") > 2.5


@pytest.mark.parametrize(
    ("parser", "begin", "style", "end"),
    [
        ("hermes", '<tool_call>\n{"name": "NAME", "arguments": ', "json", "}\n</tool_call>"),
        ("qwen3_coder", "<tool_call>\n<function=NAME>\n", "qwen_xml", "\n</function>\n</tool_call>"),
        ("glm47", "<tool_call>NAME", "glm_xml", "</tool_call>"),
    ],
)
def test_a_tool_call_s_wrapper_is_drafted(parser, begin, style, end):
    names, schema = ["look_up_weather", "send_message"], record(city_name=STRING, day_count=INTEGER)
    content = {"type": "json_schema", "json_schema": schema, "style": style, "any_order": True}
    tags = [{"begin": begin.replace("NAME", name), "content": content, "end": end} for name in names]
    model = Model("structural_tag", {"format": {"type": "triggered_tags", "triggers": ["<tool_call>"], "tags": tags}})
    assert model.write(written(parser, names[0], {"city_name": "Oslo", "day_count": 3})) > 2


def test_a_long_string_gets_no_drafts():
    model = Model("json", record(story=STRING))
    model.write(json.dumps({"story": "Once upon a time there was a very long story that went on and on and on."}))
    assert model.drafted[-12:-3] == [""] * 9
