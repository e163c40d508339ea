"""Families other than Qwen3 whose own tokenizers can be had."""

import pytest
from random_calls import assert_calls_come_back
from scripted_client import scripted_server
from tokenizers_with_markers import real


@pytest.mark.parametrize(("name", "parsers"), [("llama3_1", "llama3_json pythonic"), ("deepseek_v3", "deepseek_v3")])
def test_random_calls_come_back_as_they_were_written(tmp_path, name, parsers):
    with scripted_server(real(name, tmp_path), parsers.split()[0]) as client:
        for parser in parsers.split():
            assert_calls_come_back(client.with_parser(parser), 12)
