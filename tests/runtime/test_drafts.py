"""Drafts from a plan and a prompt, for a model that is played by a fixed text."""

import json
import random
from functools import cache
from typing import NamedTuple

import pytest
from call_formats import written
from support import INTEGER, MODEL, STRING, Guided, record

from vllm_guided_plugin.drafting import Batch, Drafter, Output, Source
from vllm_guided_plugin.drafting import batch as batch_module
from vllm_guided_plugin.vocabulary import Vocabulary

WIDTH = 6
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


@pytest.fixture(autouse=True)
def errors_are_raised(monkeypatch):
    """A server only logs them."""

    def fail(error):
        raise error

    monkeypatch.setattr(batch_module, "log_if_a_bug", fail)


class Request(NamedTuple):
    tokens: list[int]
    # Those that the model has yet to write.
    rest: list[int]
    output: Output

    def step(self, drafts):
        right = next((n for n, token in enumerate(drafts) if token != self.rest[n]), len(drafts))
        assert self.output.matcher.accept(self.rest[: right + 1])
        self.tokens.extend(self.rest[: right + 1])
        del self.rest[: right + 1]


class Model:
    """Its drafts are scripts alone, without the worker's look-up."""

    def __init__(self, kind, constraint, **options):
        self.tokenizer, vocabulary = tokenizer_and_vocabulary()
        self.guided = Guided(kind, constraint, vocabulary=vocabulary, **options)
        self.guided.open().cache.clear()
        self.batch = Batch(Drafter(self.guided.masker, self.tokenizer.encode))

    def request(self, text, prompt=""):
        tokens = self.tokenizer.encode(f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n")
        rest = self.tokenizer.encode(text) if isinstance(text, str) else text
        output = Output(self.guided.open(), Source(self.guided.vocabulary, tokens, len(tokens)))
        return Request(tokens, [*rest, self.guided.vocabulary.eos], output)

    def write(self, text, prompt="", width=WIDTH, copies=1):
        """The tokens for each pass, if every step waits. `drafted` is then the text of every draft."""
        running = [self.request(text, prompt) for _ in range(copies)]
        tokens, passes, self.drafted = copies * len(running[0].rest), 0, []
        while running:
            for request in running:
                request.step(request.output.expected[:width])
            self.batch.follow([request.output for request in running], width)
            passes, script = passes + len(running), running[0].output.expected
            assert running[0].output.matcher.valid_prefix(script) == script
            self.drafted.append(self.tokenizer.decode(script[:width]))
            running = [request for request in running if request.rest]
        return tokens / passes

    def passes(self, text, prompt, width=WIDTH):
        self.write(text, prompt, width)
        return len(self.drafted)


@pytest.mark.parametrize("key_order", ["required", "any"])
@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_new_schema_is_drafted_in_the_output_s_own_spacing(spacing, key_order):
    assert Model("json", ORDER, key_order=key_order).write(json.dumps(VALUE, **spacing)) > 2.5


def test_the_usual_order_and_spacing_are_learnt():
    model, text = Model("json", ORDER, key_order="any"), json.dumps(dict(reversed(VALUE.items())), indent=4)
    first, *_, last = (model.write(text, width=16) for _ in range(3))
    assert first < last and model.drafted[0].startswith('\n    "payment_status"')


def test_no_value_of_one_output_is_drafted_for_another():
    secret = VALUE | {"customer_name": "Zbigniew Quux", "payment_status": "refunded_in_part"}
    told, untold = Model("json", ORDER), Model("json", ORDER | {"title": "other"}, patterns="whole")
    drafted = []
    for model, earlier in ((told, secret), (untold, VALUE)):
        model.guided.open().cache.clear()
        for _ in range(3):
            model.write(json.dumps(earlier), json.dumps(earlier))
        model.write(json.dumps(VALUE | {"customer_name": "Zbig"}))
        drafted.append(model.drafted)
    assert drafted[0] == drafted[1]


def test_the_rest_of_an_enum_value_and_a_grammar_s_literals():
    model = Model("json", ORDER)
    model.write(json.dumps(VALUE))
    assert any(draft.endswith('_payment"}') for draft in model.drafted)
    grammar = 'root ::= "The answer to your question is " [0-9]+ ", and that is all there is to say."'
    assert Model("grammar", grammar).write("The answer to your question is 7, and that is all there is to say.") > 2.5


CALLS = [
    ("hermes", '<tool_call>\n{"name": "NAME", "arguments": ', "json", "}\n</tool_call>"),
    ("qwen3_coder", "<tool_call>\n<function=NAME>\n", "qwen_xml", "\n</function>\n</tool_call>"),
    ("glm47", "<tool_call>NAME", "glm_xml", "</tool_call>"),
]


def tool_model(names, schema, begin, style, end):
    content = {"type": "json_schema", "json_schema": schema, "style": style, "any_order": True}
    tags = [{"begin": begin.replace("NAME", name), "content": content, "end": end} for name in names]
    return Model("structural_tag", {"format": {"type": "triggered_tags", "triggers": ["<tool_call>"], "tags": tags}})


@pytest.mark.parametrize(("parser", "begin", "style", "end"), CALLS)
def test_a_tool_call_s_wrapper_is_drafted_and_then_its_values(parser, begin, style, end):
    model = tool_model(
        ["look_up_weather", "send_message"], record(city_name=STRING, day_count=INTEGER), begin, style, end
    )
    call = written(parser, "look_up_weather", {"city_name": "Santa Cruz de Tenerife", "day_count": 14})
    alone = model.write(call)
    assert alone > 2 and model.write(call, "City name: Santa Cruz de Tenerife. Look 14 days ahead.") > 1.4 * alone


def test_a_long_string_that_is_no_copy_gets_no_script():
    model = Model("json", record(story=STRING))
    model.write(json.dumps({"story": "Once upon a time there was a very long story that went on and on and on."}))
    assert model.drafted[-12:-3] == [""] * 9


def test_the_model_s_own_splits_of_keys_are_learnt():
    model = Model("json", record(customer_name=STRING, payment_status=STRING))
    pieces = ['{"', *"customer_name", '":', ' "', "Tom", '",', ' "', *"payment_status", '":', ' "', "due", '"}']
    tokens = [model.guided.vocabulary.token_for(piece) for piece in pieces]
    assert model.write(tokens) < 2 and model.write(tokens) > 3.5


@pytest.mark.parametrize(
    ("prompt", "value"),
    [
        ("Due date: 4 May 2031\nBilled to: Ana de Souza Ltd\nTotal: 1250", ["Ana de Souza Ltd", "4 May 2031", 1250]),
        ('{"total": 88, "billedTo": "a, b. c", "due_date": "next \\"week\\""}', ["a, b. c", 'next "week"', 88]),
        ("Send it to Harold Quimby-Lee by 2031-05-04, for 731 in all.", ["Harold Quimby-Lee", "2031-05-04", 731]),
    ],
    ids=["labels", "JSON", "order"],
)
def test_values_are_found_before_their_first_token(prompt, value):
    fields = {"billedTo": STRING, "due_date": STRING, "total": INTEGER}
    model = Model("json", record(**fields))
    assert model.passes(json.dumps(dict(zip(fields, value, strict=True))), prompt, width=64) == 2


def test_a_guess_that_the_constraint_forbids_gives_way_or_is_cut():
    fields = {"a": STRING | {"format": "date"}, "b": STRING | {"format": "email"}, "c": STRING | {"maxLength": 12}}
    value = {"a": "2031-05-04", "b": "ana@example.org", "c": "Bartholomew "}
    prompt = "Write to ana@example.org about Bartholomew Quimby, who comes on 2031-05-04."
    assert Model("json", record(**fields)).passes(json.dumps(value), prompt, width=64) <= 3


def test_the_option_that_the_question_names_is_drafted():
    schema = record(status={"enum": ["awaiting_payment", "paid_in_full", "refunded", "cancelled"]})
    for status in ("paid_in_full", "cancelled"):
        prompt = f"It was {status.replace('_', ' ')}. Answer by {json.dumps(schema)}"
        assert Model("json", schema).passes(json.dumps({"status": status}), prompt, width=64) == 2


def test_a_quotation_is_drafted_to_the_end_of_its_sentence():
    sentence = "Revenue, net of refunds, fell by 3.5% in the third quarter."
    model = Model("json", record(claim=STRING, page=INTEGER))
    model.write(json.dumps({"claim": sentence, "page": 7}), f"It was a dull year. {sentence} Costs rose.", width=64)
    assert any('refunds, fell by 3.5% in the third quarter.", "page":' in draft for draft in model.drafted)


FILE = "".join(f'def f{n}(rows):\n    print("é\\t{n}", rows[{n * 37}].name)\n\n' for n in range(12))
EDITED = FILE.replace("f7(", "seventh(")
SHOWN = {"as it is": f"```python\n{FILE}```\nRename f7.", "in JSON": json.dumps({"result": FILE}, ensure_ascii=False)}


@pytest.mark.parametrize("shown", SHOWN)
@pytest.mark.parametrize(
    ("parser", "begin", "style", "end"),
    [CALLS[0], CALLS[1]],
    ids=["into JSON", "into XML"],
)
def test_a_file_is_copied_in_long_runs_in_the_output_s_spelling(shown, parser, begin, style, end):
    model = tool_model(["edit"], record(replacement=STRING), begin, style, end)
    assert model.write(written(parser, "edit", {"replacement": EDITED}), SHOWN[shown], width=15) > 10


def test_a_copy_keeps_to_the_output_s_habit_of_escaping_all_but_ascii():
    text = "Żółć gęślą jaźń, żółw śpi pod łóżkiem, a gęś źle znosi późną jesień"
    assert Model("json", record(a=STRING)).write(json.dumps({"a": text}), f"a: {text}", width=15) > 7


def test_a_value_is_copied_from_the_output_itself():
    phrase = "the seventeen purple otters of lower Brabant"
    model = Model("json", record(first=STRING, second=STRING))
    model.write(json.dumps({"first": phrase, "second": phrase}), width=64)
    assert any(draft.endswith('otters of lower Brabant"}') for draft in model.drafted)


def test_no_text_of_a_prompt_breaks_the_drafter():
    rng, model = random.Random(0), Model("json", record(content=STRING, quote=STRING, n=INTEGER))
    pieces = [*"\"\\'`{}<>:,. \n\x00é😀", "```", "\\u00", "\\ud83d", "content", "quote", "n", "12", "Ab", "<|im_end|>"]
    for _ in range(40):
        prompt = "".join(rng.choices(pieces, k=60))
        content, quote = (prompt[start : start + 30].replace("<|", "") for start in rng.sample(range(60), 2))
        text = json.dumps({"content": content, "quote": quote, "n": 12}, ensure_ascii=rng.random() < 0.5)
        assert model.write(text, prompt) > 1


def test_a_long_prompt_is_read_a_part_in_each_step_from_its_end():
    model, value = Model("json", record(ticket=STRING)), "QX-4471 stuck"
    request = model.request(json.dumps({"ticket": value}), f"Ticket: {value}\n")
    request.tokens[-5:-5] = model.tokenizer.encode("and so on and on ") * 17_000
    source = Source(model.guided.vocabulary, request.tokens, len(request.tokens))
    request, sizes = request._replace(output=Output(request.output.matcher, source)), [0]
    while not source.has_read_prompt:
        model.batch.follow([request.output], WIDTH)
        sizes.append(len(source.text))
        assert source.text.endswith(b"assistant\n") and sizes[-1] - sizes[-2] < 30_000
    request.step([])
    model.batch.follow([request.output], WIDTH)
    assert len(request.tokens) > 100_000 and value in model.tokenizer.decode(request.output.expected)


def test_a_full_batch_gets_structure_alone_and_works_little_of_it_out(monkeypatch):
    model, sources, draft = Model("json", ORDER), [], Drafter.draft
    monkeypatch.setattr(Drafter, "draft", lambda *given: sources.append(given[3]) or draft(*given))
    running = [model.request(json.dumps(VALUE), "Customer name: Ana") for _ in range(130)]
    for _ in range(30):
        for request in running:
            request.step([])
        model.batch.follow([request.output for request in running], 2)
        assert len({tuple(request.output.expected) for request in running}) == 1
    assert sources and not any(sources) and len(sources) < 30
    assert model.write(json.dumps(VALUE), width=2, copies=130) > 1.7


def waits(model, text, prompt, requests):
    """For each step, whether it is waited for."""
    request, found = model.request(text, prompt), []
    while request.rest:
        found.append(model.batch.is_worth_waiting([request.output], requests))
        request.step(request.output.expected[:WIDTH])
        model.batch.follow([request.output], WIDTH)
    return found


def test_a_step_is_waited_for_only_where_that_pays():
    model, prose = Model("json", record(content=STRING)), " ".join(f"w{n * 7919 % 1000}" for n in range(40))
    assert sum(copying := waits(model, json.dumps({"content": FILE}), SHOWN["as it is"], 1)) < len(copying) / 5
    assert not any(waits(Model("json", record(story=STRING)), json.dumps({"story": "x" * 30 + prose}), "", 1)[40:60])
    assert sum(short := waits(Model("json", ORDER), json.dumps(VALUE), "", 1)) > len(short) / 2
    assert not any(waits(Model("json", ORDER), json.dumps(VALUE), "", 8))


def test_an_expression_whose_parts_are_shared_many_times_over_is_looked_into_once():
    """An automaton gives these look-arounds back as an expression of few nodes and very many paths."""
    host = r"(?i)^((?!-)[A-Z\d-]{1,63}(?<!-)\.)*((?!-)[A-Z\d-]{1,63}(?<!-))$"
    model = Model("regex", host)
    assert model.write("4W.E30.example-host.org") >= 1
    assert not model.guided.accepts("a-.org")
