"""Scores under real masks, for a made-up model that gives every spelling its share."""

import json
import math
import zlib
from collections import Counter

import numpy as np
import pytest
import torch
from support import STRING, Guided, record

from vllm_guided_plugin.bitmasks import to_flags
from vllm_guided_plugin.scores import finder
from vllm_guided_plugin.scores.finder import Shape
from vllm_guided_plugin.scores.logits import Meter
from vllm_guided_plugin.scores.measurements import packed, unpacked
from vllm_guided_plugin.scores.scorer import Scorer
from vllm_guided_plugin.scores.transcript import Transcript

BOOLEAN = {"type": "boolean"}
CAT = record(kind={"const": "cat"}, size={"enum": ["small", "big"]})
DOG = record(kind={"const": "dog"}, size={"$ref": "#/$defs/size"})


class Model:
    """Its logits are random, and depend on all tokens so far."""

    def __init__(self, schema):
        self.schema, self.guided = schema, Guided("json", schema, style={"disable_any_whitespace": True})
        self.vocabulary = self.guided.vocabulary

    def logits(self, tokens):
        """Before and after the mask."""
        matcher, size = self.guided.open(), len(self.vocabulary.tokens)
        assert matcher.accept(tokens)
        logits = np.random.default_rng(zlib.crc32(repr(tokens).encode())).normal(size=size)
        return logits, np.where(to_flags(matcher.mask(), size), logits, -np.inf)

    def measure(self, tokens, token=None):
        before, after = (torch.tensor(row[None]) for row in self.logits(tokens))
        meter, token = Meter(before, torch.tensor([0])), int(after.argmax()) if token is None else token
        meter.after_masks(after)
        meter.after_sampling(torch.tensor([token]))
        return next(unpacked(packed([meter.measurement(0, token)])))

    def scores(self, text):
        tokens, stops = [*self.guided.tokens(text), self.vocabulary.eos], [self.vocabulary.eos]
        measurements = [self.measure(tokens[:n], token) for n, token in enumerate(tokens)]
        scorer = Scorer(Transcript(measurements, self.vocabulary, stops), Shape("json", self.schema), is_whole=True)
        while passes := scorer.passes():
            for each in passes:
                scorer.answer(each, self.measure(each.tokens))
        return scorer.scores().content

    def by_brute_force(self):
        """The probability of each value that it can write."""
        totals, paths = Counter(), [([], 1.0)]
        while paths:
            tokens, probability = paths.pop()
            weights = np.exp(self.logits(tokens)[1])
            for token in np.flatnonzero(weights).tolist():
                if (share := probability * weights[token] / weights.sum()) < 1e-6:
                    continue
                if token == self.vocabulary.eos:
                    totals[json.loads(self.guided.text(tokens))] += share
                else:
                    paths.append(([*tokens, token], share))
        return totals


@pytest.mark.parametrize("values", [["a", "ab", "abé", "b"], [5, 0.5, 2.5, -3, None], [True, False, "true story"]])
def test_labels_count_every_spelling_whichever_is_written(values):
    model = Model({"enum": values})
    expected = model.by_brute_force()
    for value in values:
        score = model.scores(json.dumps(value))[""]
        found = list(score["labels"].values())
        assert found == pytest.approx([expected[each] for each in values], abs=0.005 + score.get("undecided", 0))
        assert score.get("undecided", 0) < 0.05 and math.fsum(found) == pytest.approx(1)


@pytest.mark.parametrize(
    ("schema", "text", "labels"),
    [
        (record(**{"a/b~": BOOLEAN, "": STRING}), '{"a/b~":true,"":"x"}', {"/a~1b~0": ["true", "false"], "/": []}),
        ({"anyOf": [CAT, DOG]}, '{"kind":"dog","size":"toy"}', {"/kind": ["cat", "dog"], "/size": ["toy", "giant"]}),
        ({"prefixItems": [BOOLEAN], "items": {"const": 1}}, "[true,1]", {"/0": ["true", "false"], "/1": ["1"]}),
        ({"anyOf": [{"enum": ["a"]}, STRING]}, '"a"', {"": []}),
        ({"anyOf": [{"enum": ["a"]}, {"type": "null"}]}, "null", {"": ["a", "null"]}),
        ({"enum": [1, "1", "\ud800"]}, '"1"', {"": ["1", '"1"', "\\ud800"]}),
        (record(a={"type": "array"}, b={"type": "object"}), '{"a":[],"b":{}}', {}),
    ],
)
def test_each_scalar_has_a_pointer_and_the_labels_of_its_place(schema, text, labels):
    scores = Model(schema | {"$defs": {"size": {"enum": ["toy", "giant"]}}}).scores(text)
    assert {pointer: list(score.get("labels", ())) for pointer, score in scores.items()} == labels


def test_a_label_that_a_mask_rules_out_has_no_probability():
    scores = Model({"type": "array", "items": {"enum": ["x", "y", "z"]}, "uniqueItems": True}).scores('["y","x"]')
    assert scores["/1"]["labels"]["y"] == 0 < min(scores["/0"]["labels"].values())


def test_the_labels_of_one_output_are_limited(monkeypatch):
    monkeypatch.setattr(finder, "MOST_LABELS", 5)
    scores = Model({"type": "array", "items": BOOLEAN}).scores("[true,true,true]")
    assert ["labels" in score for score in scores.values()] == [True, True, False]
