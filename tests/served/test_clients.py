"""The libraries that people use, each against a real server. All but the first two need the `clients` extra."""

from typing import Literal

import anthropic
import openai
import pytest
from pydantic import BaseModel, Field
from servers import MODEL

MESSAGES = [{"role": "user", "content": "Go."}]


class Order(BaseModel):
    size: Literal["small", "large"]
    note: str = Field(max_length=5)
    count: int = Field(ge=1, le=9)
    extras: set[Literal["milk", "ice"]]


@pytest.fixture
def url(http):
    return str(http.base_url.join("/v1"))


@pytest.fixture
def client(url):
    return openai.OpenAI(base_url=url, api_key="unused", max_retries=0)


def test_openai(client):
    completion = client.chat.completions.parse(model=MODEL, messages=MESSAGES, response_format=Order)
    assert isinstance(completion.choices[0].message.parsed, Order)
    assert isinstance(client.responses.parse(model=MODEL, input="Go.", text_format=Order).output_parsed, Order)


def test_anthropic(http):
    class Size(BaseModel):
        size: Literal["small", "large"]

    client = anthropic.Anthropic(base_url=str(http.base_url), auth_token="unused", max_retries=0)
    message = client.messages.parse(model=MODEL, messages=MESSAGES, max_tokens=500, output_format=Size)
    assert isinstance(message.parsed_output, Size)


def test_instructor(client):
    patched = pytest.importorskip("instructor").from_openai(client)
    assert patched.chat.completions.create(model=MODEL, messages=MESSAGES, response_model=Order, max_retries=1).count


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_langchain(url, method):
    model = pytest.importorskip("langchain_openai").ChatOpenAI(model=MODEL, base_url=url, api_key="unused")
    assert isinstance(model.with_structured_output(Order, method=method).invoke("Go."), Order)


@pytest.mark.parametrize("mode", ["ToolOutput", "NativeOutput"])
def test_pydantic_ai(url, mode):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="unused"))
    agent = pydantic_ai.Agent(model, output_type=getattr(pydantic_ai, mode)(Order), retries=0)
    assert isinstance(agent.run_sync("Go.", model_settings={"parallel_tool_calls": False, "seed": 0}).output, Order)


def test_litellm(url):
    litellm = pytest.importorskip("litellm")
    call = {"model": f"hosted_vllm/{MODEL}", "api_base": url, "api_key": "unused", "messages": MESSAGES}
    assert Order.model_validate_json(litellm.completion(**call, response_format=Order).choices[0].message.content)
    tools = [{"type": "function", "function": {"name": "order", "parameters": Order.model_json_schema()}}]
    answer = litellm.completion(**call, tools=tools, tool_choice={"type": "function", "function": {"name": "order"}})
    assert Order.model_validate_json(answer.choices[0].message.tool_calls[0].function.arguments)


def test_outlines(client):
    model = pytest.importorskip("outlines").from_vllm(client, MODEL)
    assert Order.model_validate_json(model("Go.", Order))
    assert model("Go.", Literal["yes", "no"]) in ("yes", "no")
