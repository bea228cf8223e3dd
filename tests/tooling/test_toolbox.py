import asyncio
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Annotated, Literal

import pytest
from anthropic.types import ToolParam
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionFunctionToolParam
from openai.types.responses import FunctionToolParam
from pydantic import Field, TypeAdapter

from wellkept import InvalidInput
from wellkept.tooling import Tool, Toolbox, ToolError


@dataclass
class Ticket:
    day: date
    seats: int


def book(
    day: date, seats: Annotated[int, Field(ge=1, description="How many")] = 1, schema: Literal["a", "b"] = "a"
):
    """Books seats."""
    return Ticket(day, seats)


SCHEMA = {
    "type": "object",
    "properties": {"seats": {"type": "integer"}},
    "required": ["seats"],
    "additionalProperties": False,
}
TOOLS = Toolbox([book, Tool("count", "Counts.", SCHEMA, lambda seats: seats + 1)])


def test_a_typed_function_gives_its_name_description_and_schema():
    tool = Tool.of(book)
    assert (tool.name, tool.description, tool.parameters["required"]) == ("book", "Books seats.", ["day"])
    assert tool.parameters["properties"]["seats"] == {
        "type": "integer",
        "minimum": 1,
        "default": 1,
        "description": "How many",
    }


def test_arguments_arrive_as_their_types_and_the_result_leaves_as_json():
    assert TOOLS.call("book", '{"day": "2026-03-01", "schema": "b"}').text == '{"day":"2026-03-01","seats":1}'
    assert TOOLS.call("count", {"seats": 2}).text == "3"


@pytest.mark.parametrize(
    ("format", "shape"),
    [("openai", ChatCompletionFunctionToolParam), ("responses", FunctionToolParam), ("anthropic", ToolParam)],
)
def test_definitions_have_the_shape_that_each_sdk_declares(format, shape):
    for definition in TOOLS.definitions(format):
        assert TypeAdapter(shape).validate_python(definition).keys() == definition.keys()


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("bok", "{}", "Use one of: book, count"),
        ("book", '{"day": ', "not valid JSON"),
        ("book", "[" * 100_000, "not valid JSON"),
        ("book", "[1]", "one JSON object"),
        ("book", "", "day: Field required"),
        ("book", '{"day": "2026-03-01", "seats": 0}', "seats: Input should be greater"),
        ("book", '{"day": "2026-03-01", "user": "bo"}', "user: Extra"),
        ("count", '{"seats": "two"}', "seats: 'two' is not of type 'integer'"),
        ("count", '{"seats": NaN}', "NaN"),
        ("count", {"seats": 1, "x" * 50_000: 1}, "Additional properties"),
    ],
    ids=range(10),
)
def test_a_mistake_of_the_models_is_a_short_result_that_says_how_to_correct_it(name, arguments, advice):
    result = TOOLS.call(name, arguments)
    assert result.is_error
    assert advice in result.text
    assert len(result.text) < 1000


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text() | st.dictionaries(st.sampled_from(["seats", "x"]), st.none() | st.floats() | st.text()))
def test_no_arguments_make_a_call_raise(arguments):
    assert TOOLS.call("book", arguments).is_error


def test_a_tools_failure_is_a_result():
    def divide(by: int):
        if by < 0:
            raise ToolError("Use a positive number.")
        return 1 / by

    tools = Toolbox([divide])
    assert tools.call("divide", {"by": -1}).text == "Error: Use a positive number."
    assert tools.call("divide", {"by": 0}).text.startswith("Error: ZeroDivisionError")


def test_a_long_result_of_an_async_tool_is_cut_and_says_so():
    async def dump():
        return "x" * 100_005

    assert Toolbox([dump]).call("dump").text.endswith("x\n[Cut here: 5 more characters.]")


def test_the_model_can_neither_see_nor_replace_what_a_partial_binds():
    def orders(user: str, limit: int = 3):
        return user

    tool = Tool.of(partial(orders, user="ada"))
    assert list(tool.parameters["properties"]) == ["limit"]
    assert Toolbox([tool]).call("orders").text == "ada"
    assert Toolbox([tool]).call("orders", {"user": "bo"}).is_error


def test_a_copy_with_other_hints_still_converts_its_arguments():
    def weekday(day: date):
        return day.isoweekday()

    tool = replace(Tool.of(weekday), destructive=True)
    assert Toolbox([tool]).call("weekday", {"day": "2026-03-01"}).text == "7"


def test_a_tool_that_needs_approval_runs_only_if_the_caller_says_that_it_has_it():
    refunds = []
    tools = Toolbox([Tool.of(lambda: refunds.append(7), name="refund", needs_approval=True)])
    refused = tools.call("refund")
    assert (refused.is_error, "approved=True" in refused.text, refunds) == (True, True, [])
    assert not tools.call("refund", approved=True).is_error
    assert refunds == [7]


def takes_anything(*values): ...
def takes_a_toolbox(box: Toolbox): ...


@pytest.mark.parametrize(
    "make",
    [
        lambda: Tool.of(lambda: 1),
        lambda: Tool.of(takes_anything),
        lambda: Tool.of(takes_a_toolbox),
        lambda: Tool("t", "", {"type": "string"}, print),
        lambda: Tool("t", "", {"type": "object", "required": 3}, print),
        lambda: Toolbox([book, book]),
        lambda: Toolbox(["book"]),
        lambda: Toolbox(book),
    ],
)
def test_an_impossible_tool_is_refused_when_it_is_made(make):
    with pytest.raises(InvalidInput):
        make()


def test_tools_with_one_signature_share_neither_their_function_nor_their_schema():
    def made_for(name):
        def greet(word: str, times: int | None = None):
            return f"{word} {name}"

        return Tool.of(greet)

    made_for("Bo").parameters["properties"].clear()
    tool = made_for("Ada")
    assert list(tool.parameters["properties"]) == ["word", "times"]
    assert Toolbox([tool]).call("greet", {"word": "Hi"}).text == "Hi Ada"


def test_an_async_tool_can_be_called_from_a_running_loop():
    async def double(n: int) -> int:
        return 2 * n

    async def main():
        return Toolbox([double]).call("double", {"n": 2})

    assert asyncio.run(main()).text == "4"


def pack(tags: list[str] | None = None, tickets: list[Ticket] = (), note: str | dict = "", anything=None):
    return repr([tags, tickets, note, anything])


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"tags": '["a", "[1]"]'}, {"tags": ["a", "[1]"]}),
        ({"tags": "null"}, {}),
        (
            {"tickets": ['{"day": "2026-03-01", "seats": 2}']},
            {"tickets": [{"day": "2026-03-01", "seats": 2}]},
        ),
        ('"{\\"tags\\": [\\"a\\"]}"', {"tags": ["a"]}),
    ],
)
def test_an_object_or_a_list_may_come_as_json_text(sent, meant):
    result = Toolbox([pack]).call("pack", sent)
    assert not result.is_error
    assert result == Toolbox([pack]).call("pack", meant)


def test_json_text_stays_text_where_text_is_allowed():
    result = Toolbox([pack]).call("pack", {"note": '{"a": 1}', "anything": "[1]"})
    assert result.text == repr([None, (), '{"a": 1}', "[1]"])


@pytest.mark.parametrize("text", ["a, b", '{"a": 1}', "[NaN]", "[" * 5000], ids=range(4))
def test_text_that_is_not_the_list_wanted_is_a_mistake(text):
    assert "tags: Input should be a valid array" in Toolbox([pack]).call("pack", {"tags": text}).text


@pytest.mark.parametrize(
    "value", ["a\ud83d", {"a\ud83d": ["b\ude00"]}, Ticket("\ud83d", 1), ToolError("a\ud83d")], ids=range(4)
)
def test_half_a_surrogate_pair_in_a_result_is_replaced(value):
    def give():
        if isinstance(value, Exception):
            raise value
        return value

    result = Toolbox([give]).call("give")
    assert "\ufffd".encode() in result.text.encode()
    assert result.is_error == isinstance(value, Exception)
