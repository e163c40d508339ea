"""Pydantic classes, against pydantic's own validation."""

import datetime as dt
import enum
import json
from decimal import Decimal
from fractions import Fraction
from typing import Annotated
from zoneinfo import ZoneInfo

import pydantic
import pytest
from pydantic import Field
from support import Guided

from vllm_guided_plugin import GuidedDecodingParams

NOON = dt.datetime(2024, 2, 29, 12, tzinfo=dt.timezone(dt.timedelta(hours=2)))


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 20


# A field's type, and texts for it. Each must get the same verdict from the masks as from the class.
FIELDS = {
    "decimal": (Decimal, ['"1250.00"', "1250.00", '"£1,250.00"', '"1e3"', '""']),
    "money": (
        pydantic.condecimal(gt=0, max_digits=6, decimal_places=2),
        ['"19.90"', "19.90", "9999.99", "10000", '"10000"', "0.001", '"0"', "-1", '"1.500"'],
    ),
    "digits": (pydantic.condecimal(max_digits=3), ["999", "99.9", "0.999", "1000", "9.999", '"-1.25"', '"1.255"']),
    "step": (pydantic.condecimal(multiple_of=Decimal("0.25"), decimal_places=1), ["1.5", "1.25", '"2.50"']),
    "datetime": (dt.datetime, ['"2024-05-04T10:00:00"', '"2024-05-04 10:00:00Z"', '"2024-02-30T10:00:00"']),
    "naive": (pydantic.NaiveDatetime, ['"2024-05-04T10:00:00"', '"2024-05-04T10:00:00Z"']),
    "aware": (pydantic.AwareDatetime, ['"2024-05-04T10:00:00"', '"2024-05-04T10:00:00+02:00"']),
    "date": (
        pydantic.condate(ge=dt.date(2020, 1, 9), lt=dt.date(2020, 3, 1)),
        ['"2020-01-08"', '"2020-01-09"', '"2020-02-29"', '"2020-03-01"'],
    ),
    "past": (pydantic.PastDate, ['"1993-05-04"', '"4500-05-04"']),
    "future": (pydantic.FutureDatetime, ['"1993-05-04T00:00:00Z"', '"4500-05-04T00:00:00-07:00"']),
    "moment": (
        Annotated[dt.datetime, Field(ge=NOON, le=NOON + dt.timedelta(days=3))],
        [f'"2024-02-29T{time}"' for time in ("12:00:00+02:00", "11:59:59+02:00", "10:00:00Z", "09:59:59Z", "11:00:00")]
        + ['"2024-03-03T10:00:00Z"', '"2024-03-03T10:00:00.5Z"', '"2024-03-01T20:00:00-05:00"'],
    ),
    "time": (Annotated[dt.time, Field(gt=dt.time(9), le=dt.time(17))], ['"09:00:00"', '"17:00:00"', '"17:00:01"']),
    "duration": (Annotated[dt.timedelta, Field(gt=dt.timedelta())], ['"PT1H30S"', '"PT0.5S"', '"PT0S"', '"-P1D"']),
    "int keys": (dict[pydantic.PositiveInt, bool], ['{"7": true}', '{"0": true}', '{"a": true}']),
    "enum keys": (dict[Level, bool], ['{"20": true}', '{"2": true}']),
    "bool keys": (dict[bool, int], ['{"true": 1}', '{"x": 1}']),
    "http": (
        pydantic.HttpUrl,
        ['"https://de.wikipedia.org/wiki/Köln?a=[1]"', '"ftp://a.org"', '"http://"', '"http://a:99999"'],
    ),
    "url": (pydantic.AnyUrl, ['"mailto:a@b.org"', '"file:///etc/hosts"', '"http://[::1]:80/"', '"a.org"']),
    "dsn": (pydantic.PostgresDsn, ['"postgresql+asyncpg://u:p@a:1,b:2/db"', '"mysql://a/db"']),
    "fraction": (Fraction, ['"1/3"', '"1/0"', '"half"']),
    "complex": (complex, ['"1+2j"', '"i"']),
    "zone": (ZoneInfo, ['"Europe/Paris"', '"Paris"']),
    "stripped": (pydantic.constr(strip_whitespace=True, min_length=3), ['" a b "', '" a "']),
}


def is_accepted(model, text):
    try:
        model.model_validate_json(text)
    except (pydantic.ValidationError, ZeroDivisionError):
        return False
    return True


@pytest.mark.parametrize("name", FIELDS)
def test_the_masks_allow_what_the_class_accepts(name):
    kind, values = FIELDS[name]
    model = pydantic.create_model("Model", a=kind)
    guided, texts = Guided("json", model), [f'{{"a": {value}}}' for value in values]
    assert {text: guided.accepts(text) for text in texts} == {text: is_accepted(model, text) for text in texts}
    outputs = guided.outputs(10, favourites='"""",:}{0019-./TZ')
    assert outputs and [text for text in outputs if not is_accepted(model, text)] == []


def test_a_class_that_writes_its_own_schema_keeps_it():
    class Own(pydantic.BaseModel):
        @classmethod
        def model_json_schema(cls):
            return {"const": 1}

    assert json.dumps(GuidedDecodingParams(json=Own).json) == '{"const": 1}'
