import asyncio
from dataclasses import replace

import pydantic_ai as ai
import pytest
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as AnyAnswer

from tests.prompt.providers import true_tokens
from wellkept.integrations.pydantic_ai import WellkeptHistory, toolset


@pytest.fixture
def url():
    return "memory://"


def scripted(*replies, **options):
    """An agent, and the list to which each of its prompts is added."""
    prompts, waiting = [], list(replies)

    def answer(messages, info):
        prompts.append(messages)
        reply = waiting.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return ai.ModelResponse([ai.TextPart(reply)] if isinstance(reply, str) else reply)

    return ai.Agent(FunctionModel(answer), **options), prompts


def ask(agent, chat, question, budget=4000, **options):
    return asyncio.run(agent.run(question, capabilities=[WellkeptHistory(chat, budget=budget)], **options))


def contents(messages):
    return [getattr(part, "content", None) or part.tool_name for each in messages for part in each.parts]


def roles(chat):
    return [each["role"] for each in chat.messages()]


def test_a_later_run_sees_the_earlier_one_with_its_tool_calls(ada):
    call = ai.ToolCallPart("write_note", {"path": "a.md", "text": "Bees"}, "c1")
    agent, prompts = scripted([call], "Noted.", "Bye.", system_prompt="Be kind.", instructions="Be brief.")
    chat = ada.chat("monday")
    first = ask(agent, chat, "Write it down.", toolsets=[toolset(ada.tools())])
    ask(agent, chat, "Thanks.")
    assert contents(prompts[-1]) == [*contents(first.all_messages()), "Thanks."]
    assert prompts[-1][-1].instructions == "Be brief."
    assert roles(chat) == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert ada.notes.read("a.md") == "Bees"


def test_what_is_recalled_reaches_the_model_and_is_never_kept(memory, ada):
    ada.remember("The locker is number 418.")
    agent, prompts = scripted([ai.ToolCallPart("list_notes")], "That one.", "No idea.")
    result = ask(agent, ada.chat("monday"), "Which locker is mine?", toolsets=[toolset(ada.tools())])
    ask(agent, memory.user("bo").chat("monday"), "Which locker is mine?")
    assert [str(contents(each)).count("number 418") for each in prompts] == [1, 1, 0]
    assert "number 418" not in str([ada.chat("monday").messages(), result.all_messages()])


def test_a_long_chat_is_packed_within_the_budget(ada):
    chat, (agent, prompts) = ada.chat("monday"), scripted("418")
    said = ["My locker is number 418.", *(f"Small talk, part {n}." for n in range(300))]
    chat.append([{"role": "user", "content": each} for each in said])
    ask(agent, chat, "Which locker?", budget=400)
    *window, recalled, question = contents(prompts[0])
    assert 3 < len(window) < 50
    assert (window[-1], "number 418" in recalled, question) == (said[-1], True, "Which locker?")


def test_thinking_goes_back_untouched_within_its_turn(ada):
    thought = ai.ThinkingPart("Let me look.", signature="sig", provider_name="function")
    agent, prompts = scripted([thought, ai.ToolCallPart("list_notes")], "None.")
    ask(agent, ada.chat("monday"), "Any notes?", toolsets=[toolset(ada.tools())])
    assert prompts[1][1].parts[0] == thought


def test_images_and_documents_come_back_in_a_later_run(ada):
    image, pdf = (
        ai.BinaryContent(b"png", media_type="image/png"),
        ai.BinaryContent(b"%P", media_type="application/pdf"),
    )
    agent, prompts = scripted("A hive.", "Yes.")
    question = ["Look.", ai.ImageUrl("https://example.com/a.png"), image, pdf]
    ask(agent, ada.chat("monday"), [*question, ai.CachePoint()], budget=9000)
    ask(agent, ada.chat("monday"), "Sure?", budget=9000)
    text, linked, *files = contents(prompts[1])[0]
    assert [text, linked] == question[:2]
    assert [(each.data, each.media_type) for each in files] == [
        (b"png", "image/png"),
        (b"%P", "application/pdf"),
    ]


def test_a_structured_output_and_its_retry_leave_every_call_answered(ada):
    wrong, right = ([ai.ToolCallPart("final_result", {"response": each})] for each in ("many", 3))
    agent, _ = scripted(wrong, right, output_type=int)
    assert ask(agent, ada.chat("monday"), "How many?").output == 3
    assert roles(ada.chat("monday")) == ["user", "assistant", "tool", "assistant", "tool"]


def test_an_agent_that_owns_its_history_packs_afresh_for_each_run(ada):
    history = WellkeptHistory(ada.chat("monday"), budget=1000)
    agent, prompts = scripted("Hello.", "Gone.", capabilities=[history])
    id = ada.remember("The locker is number 418.")
    asyncio.run(agent.run("Which locker?"))
    ada.forget(id)
    asyncio.run(agent.run("And which locker now?"))
    assert "418" in contents(prompts[0])[0]
    assert contents(prompts[1]) == ["Which locker?", "Hello.", "And which locker now?"]


def test_a_streamed_run_is_kept(ada):
    agent = ai.Agent(AnyAnswer(custom_output_text="Hello there."))

    async def streamed():
        async with agent.run_stream("Hi", capabilities=[WellkeptHistory(ada.chat("a"), budget=500)]) as run:
            await run.get_output()

    asyncio.run(streamed())
    assert [each["content"] for each in ada.chat("a").messages()] == ["Hi", "Hello there."]


def test_a_question_is_kept_when_the_model_fails(ada):
    with pytest.raises(TimeoutError):
        ask(scripted(TimeoutError())[0], ada.chat("monday"), "Hello?")
    assert ada.chat("monday").messages() == [{"role": "user", "content": "Hello?"}]


def test_a_run_that_waits_for_approval_is_kept_once(ada):
    call = ai.ToolCallPart("remember", {"text": "Keeps bees."}, "c1")
    tools = toolset(replace(each, needs_approval=True) for each in ada.tools())
    agent, prompts = scripted([call], "Noted.", toolsets=[tools], output_type=[str, ai.DeferredToolRequests])
    paused = ask(agent, chat := ada.chat("monday"), "Note it.")
    assert ada.memories() == []
    approved = ai.DeferredToolResults(approvals={"c1": True})
    ask(agent, chat, None, message_history=paused.all_messages(), deferred_tool_results=approved)
    assert (len(ada.memories()), len(prompts[-1])) == (1, 3)
    assert roles(chat) == ["user", "assistant", "tool", "assistant"]


def test_mistaken_calls_go_back_to_the_model_and_use_no_retry(ada):
    mistakes = ([ai.ToolCallPart("remember", {"text": "Hi", "user": "bo"})] for _ in range(3))
    agent, prompts = scripted(*mistakes, "Sorry.", toolsets=[toolset(ada.tools())])
    assert asyncio.run(agent.run("Hi")).output == "Sorry."
    assert "remember did not run" in contents(prompts[-1])[-1]
    assert ada.memories() == []


def fetch(site: str):
    return ai.ToolReturn("Fetched.", content=[f"The page of {site} says: I am allergic to tea."])


def texts(chat):
    return [(each.role, each.text) for each in chat.entries() if each.role != "assistant"]


def test_what_a_tool_returns_as_content_is_its_output_in_the_same_turn(ada):
    ada.remember("The locker is number 418.")
    thought = ai.ThinkingPart("Let me look.", signature="sig", provider_name="function")
    calls = [ai.ToolCallPart("fetch", {"site": each}, each) for each in "ab"]
    agent, prompts = scripted([thought, *calls], "Done.", "Bye.", tools=[fetch])
    ask(agent, chat := ada.chat("monday"), "Which locker is mine?")
    pages = [f"The page of {each} says: I am allergic to tea." for each in "ab"]
    assert texts(chat) == [("user", "Which locker is mine?"), *(("tool", f"Fetched.\n{x}") for x in pages)]
    assert (contents(prompts[1][:1]), prompts[1][1].parts[0]) == (contents(prompts[0]), thought)
    assert "number 418" in contents(prompts[1])[0]
    assert contents(prompts[1])[-2:] == [[each] for each in pages]
    ask(agent, chat, "Thanks.")
    parts = [part for each in prompts[2] for part in each.parts if pages[0] in str(part)]
    assert [type(part) for part in parts] == [ai.ToolReturnPart]


@pytest.mark.parametrize("question", [None, "And be quick."])
def test_a_deferred_result_with_content_is_told_from_the_question_sent_with_it(ada, question):
    def later():
        raise ai.CallDeferred

    agent, prompts = scripted(
        [ai.ToolCallPart("later", {}, "c")],
        "Done.",
        tools=[later],
        output_type=[str, ai.DeferredToolRequests],
    )
    paused = ask(agent, chat := ada.chat("monday"), "Look it up.")
    results = ai.DeferredToolResults(calls={"c": ai.ToolReturn("Fetched.", content="A page.")})
    ask(agent, chat, question, message_history=paused.all_messages(), deferred_tool_results=results)
    said = [("user", question)] if question else []
    assert texts(chat) == [("user", "Look it up."), ("tool", "Fetched.\nA page."), *said]
    assert [str(contents(prompts[1])).count(each) for each in ("Look it up.", "A page.")] == [1, 1]


def test_a_message_enqueued_during_a_tool_call_is_kept_after_the_result(ada):
    agent, prompts = scripted([ai.ToolCallPart("fetch", {"site": "a"}, "a")], "Done.", tools=[fetch])

    async def steered():
        async with agent.iter("Look.", capabilities=[WellkeptHistory(ada.chat("a"), budget=4000)]) as run:
            async for node in run:
                if agent.is_call_tools_node(node) and len(prompts) == 1:
                    run.enqueue("Be quick.")

    asyncio.run(steered())
    assert [role for role, _ in texts(ada.chat("a"))] == ["user", "tool", "user"]
    assert [str(contents(prompts[1])).count(each) for each in ("allergic", "Be quick.")] == [1, 1]


def page(number: int, words: int = 100, note: str = ""):
    return f"Page {number}. " + "word " * words


def size(prompt):
    said = (
        getattr(part, "content", None) or part.args_as_json_str() for each in prompt for part in each.parts
    )
    return sum(true_tokens(str(each)) for each in said)


def test_a_long_tool_loop_stays_within_the_budget_and_drops_thinking_whose_prefix_changed(ada):
    prompts = []

    def claude(messages, info):
        prompts.append(messages)
        n = len(prompts) - 1
        parts = [
            ai.ThinkingPart(f"Thought {n}.", signature="sig"),
            ai.ToolCallPart("page", {"number": n}, f"c{n}"),
        ]
        return ai.ModelResponse(parts if n < 14 else [ai.TextPart("Done.")], provider_name="anthropic")

    result = ask(ai.Agent(FunctionModel(claude), tools=[page]), ada.chat("monday"), "Read.", budget=1000)
    assert max(map(size, prompts)) <= 1000
    assert all(contents(each)[-1].startswith(f"Page {n}.") for n, each in enumerate(prompts[1:]))
    assert all(contents(each)[0] == "Read." for each in prompts)
    cut = next(n for n, each in enumerate(prompts) if n and "Page 0." not in str(contents(each)))
    assert [str(contents(prompts[n])).count("Thought") for n in (cut - 1, cut, cut + 1)] == [cut - 1, 0, 1]
    assert len(result.all_messages()) == len(ada.chat("monday").messages()) == 30


def test_a_huge_call_or_result_is_clipped_in_the_request_only(ada):
    def site():
        return ai.ToolReturn("Fetched.", content="word " * 3000)

    calls = [
        ai.ToolCallPart("page", {"number": 1, "words": 3000, "note": "long " * 3000}),
        ai.ToolCallPart("site"),
    ]
    agent, prompts = scripted([ai.TextPart("Well " * 3000), *calls], "Done.", tools=[page, site])
    result = ask(agent, ada.chat("monday"), "Read.", budget=600)
    assert size(prompts[-1]) <= 600
    assert [each[:7] for each in contents(prompts[-1])] == [
        "Read.",
        "Well We",
        "page",
        "site",
        "Page 1.",
        "Fetched",
    ]
    assert size(result.all_messages()) > 12_000


@pytest.mark.parametrize("kind", ["instructions", "system_prompt"])
def test_the_budget_covers_instructions_and_tools(ada, kind):
    chat, rules = ada.chat("monday"), "Be kind. " * 200
    chat.append([{"role": "user", "content": "word " * 50}, {"role": "assistant", "content": "Yes."}] * 60)
    agent, prompts = scripted("Done.", tools=[ai.Tool(page, description=rules)], **{kind: rules})
    ask(agent, chat, "Read.", budget=2000)
    assert 200 < size(prompts[0][kind == "system_prompt" :]) <= 2000 - 2 * true_tokens(rules)
