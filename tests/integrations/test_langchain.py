import asyncio
from dataclasses import dataclass, replace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware, PIIMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.prompt.providers import true_tokens
from tests.talk import assistant, user
from wellkept import InvalidInput
from wellkept.integrations.langchain import WellkeptMiddleware, structured_tools
from wellkept.tooling import Tool

THREAD = {"configurable": {"thread_id": "monday"}}


@pytest.fixture
def url():
    return "memory://"


class Scripted(BaseChatModel):
    replies: list
    prompts: list = []  # noqa: RUF012 - Pydantic copies it.

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.prompts.append(messages)
        reply = self.replies.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage(reply) if isinstance(reply, str) else reply)]
        )


def calls(name, content="", id="c1", **args):
    return AIMessage(content, tool_calls=[{"name": name, "args": args, "id": id}])


def scripted(chat, *replies, budget=2000, before=(), after=(), **options):
    model = Scripted(replies=list(replies))
    middleware = [*before, WellkeptMiddleware(chat, budget=budget), *after]
    return create_agent(model, middleware=middleware, **options), model.prompts


def ask(agent, question, **options):
    return agent.invoke({"messages": [user(question)]}, THREAD, **options)


def said(messages):
    return [each.text for each in messages]


def roles(chat):
    return [each["role"] for each in chat.messages()]


def page(number: int, words: int = 100, note: str = "") -> str:
    """Reads a page."""
    return f"Page {number}. " + "word " * words


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["no checkpoints", "checkpoints"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_later_run_sees_the_earlier_one_and_nothing_is_stored_twice(ada, saver, is_async):
    chat, call = ada.chat("monday"), calls("write_note", path="a.md", text="Bees")
    tools = structured_tools(ada.tools())
    agent, prompts = scripted(
        chat, call, "Noted.", "Bye.", tools=tools, system_prompt="Be kind.", checkpointer=saver()
    )
    for question in ("Write it down.", "Thanks."):
        asyncio.run(agent.ainvoke({"messages": [user(question)]}, THREAD)) if is_async else ask(
            agent, question
        )
    assert said(prompts[-1]) == [*said(prompts[1]), "Noted.", "Thanks."]
    assert (prompts[-1][0].text, prompts[-1][2].tool_calls) == ("Be kind.", call.tool_calls)
    assert roles(chat) == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert ada.notes.read("a.md") == "Bees"


def test_one_agent_serves_many_users_and_keeps_nothing_recalled(memory, ada):
    @dataclass
    class Caller:
        user: str

    ada.remember("The locker is number 418.")
    agent, prompts = scripted(
        lambda runtime: memory.user(runtime.context.user).chat("monday"),
        *(calls("page", number=1), "That one.", "No idea."),
        tools=[page],
        context_schema=Caller,
    )
    results = [ask(agent, "Which locker is mine?", context=Caller(name)) for name in ("ada", "bo")]
    assert [str(said(each)).count("number 418") for each in prompts] == [1, 1, 0]
    assert "number 418" not in str([ada.chat("monday").messages(), results])
    assert results[0].keys() == {"messages"}


def test_a_caller_that_sends_its_whole_history_stores_only_the_new_turn(ada):
    agent, prompts = scripted(ada.chat("monday"), "Hello.", "Bye.")
    ask(agent, "Hi")
    agent.invoke({"messages": [user("Hi"), assistant("Hello."), user("Thanks.")]})
    assert [*said(prompts[1]), "Bye."] == [each["content"] for each in ada.chat("monday").messages()]
    assert len(prompts[1]) == 3


def test_a_long_tool_loop_stays_within_the_budget_and_drops_thinking_whose_prefix_changed(ada):
    thought = {"type": "thinking", "thinking": "Hmm", "signature": "sealed"}
    replies = [calls("page", [thought], f"c{n}", number=n) for n in range(14)]
    agent, prompts = scripted(ada.chat("monday"), *replies, "Done.", budget=1000, tools=[page])
    result = ask(agent, "Read.")
    assert max(sum(map(true_tokens, said(each))) for each in prompts) <= 1000
    assert all(
        each[0].text == "Read." and f"Page {n}." in each[-1].text for n, each in enumerate(prompts[1:])
    )
    cut = next(n for n, each in enumerate(prompts) if n and "Page 0." not in str(said(each)))
    assert [str(prompts[n]).count("sealed") for n in (cut - 1, cut, cut + 1)] == [cut - 1, 0, 1]
    assert len(result["messages"]) == len(ada.chat("monday").messages()) == 30


def test_a_huge_call_or_result_is_clipped_in_the_request_only(ada):
    call = calls("page", number=1, words=3000, note="long " * 3000)
    agent, prompts = scripted(ada.chat("monday"), call, "Done.", budget=400, tools=[page])
    result = ask(agent, "Read.")
    _, reply, answer = prompts[-1]
    assert true_tokens(f"{reply.tool_calls} {answer.text}") <= 400
    assert answer.text.startswith("Page 1.")
    assert result["messages"][1].tool_calls == call.tool_calls


def test_attachments_go_as_they_are_and_come_back_in_a_later_run(ada):
    ada.remember("The hive is on the roof.")
    picture = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    question = [{"type": "text", "text": "Which hive is this?"}, picture]
    agent, prompts = scripted(ada.chat("monday"), "Yours.", "Yes.", budget=4000)
    agent.invoke({"messages": [HumanMessage(question)]})
    ask(agent, "Sure?")
    recalled, *own = prompts[0][-1].content
    assert ("on the roof" in recalled["text"], own) == (True, question)
    assert prompts[1][0].content[1] == {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64,AAAA"},
    }


def test_a_question_is_kept_once_when_the_model_fails_or_is_retried(ada):
    with pytest.raises(TimeoutError):
        ask(scripted(ada.chat("failed"), TimeoutError())[0], "Hello?")
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False)
    ask(scripted(ada.chat("retried"), TimeoutError(), "Hi.", before=[retry])[0], "Hello?")
    assert (roles(ada.chat("failed")), roles(ada.chat("retried"))) == (["user"], ["user", "assistant"])


def test_a_call_is_stored_as_a_person_edited_it(ada):
    review = HumanInTheLoopMiddleware({"page": True})
    chat = ada.chat("monday")
    agent, _ = scripted(
        chat, calls("page", number=1), "Done.", before=[review], tools=[page], checkpointer=InMemorySaver()
    )
    assert "__interrupt__" in ask(agent, "Read.")
    edit = {"type": "edit", "edited_action": {"name": "page", "args": {"number": 2}}}
    agent.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert roles(chat) == ["user", "assistant", "tool", "assistant"]
    assert "Page 2." in chat.messages()[2]["content"]


def test_what_other_middleware_redacts_is_never_stored(ada):
    redact = PIIMiddleware("email", apply_to_output=True)
    ask(scripted(ada.chat("monday"), "Sent to bo@example.com", after=[redact])[0], "I am ada@example.com")
    assert [each["content"].count("REDACTED") for each in ada.chat("monday").messages()] == [1, 1]


def test_a_mistaken_call_goes_back_to_the_model(ada):
    tools = structured_tools(ada.tools())
    agent, prompts = scripted(
        ada.chat("monday"), calls("remember", text="Hi", user="bo"), "Sorry.", tools=tools
    )
    ask(agent, "Hi")
    assert ("remember did not run" in prompts[-1][-1].text, ada.memories()) == (True, [])


def test_a_space_and_a_tool_that_needs_approval_are_refused(ada):
    with pytest.raises(InvalidInput, match="must be a Chat, not Space"):
        WellkeptMiddleware(ada, budget=100)
    with pytest.raises(InvalidInput, match="HumanInTheLoopMiddleware"):
        structured_tools(replace(each, needs_approval=True) for each in ada.tools())


def test_the_budget_covers_instructions_and_tools(ada):
    chat, rules = ada.chat("monday"), "Be kind. " * 200
    chat.append([user("word " * 50), assistant("Yes.")] * 60)
    tools = structured_tools([Tool.of(page, description=rules)])
    agent, prompts = scripted(chat, "Done.", budget=2000, tools=tools, system_prompt=rules)
    ask(agent, "Read.")
    assert 800 < sum(map(true_tokens, said(prompts[0]))) <= 2000 - true_tokens(rules)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("private", [False, True])
def test_an_unanswered_private_chat_does_not_stop_another_chat_from_saving(ada, private, is_async):
    ada.chat("abandoned", private=True).append(user("Hello?"))
    chat, call = ada.chat("monday", private=private), calls("remember", text="Plays the oboe.")
    agent, _ = scripted(chat, call, "Noted.", budget=4000, tools=structured_tools(ada.tools()))
    question = {"messages": [user("I play the oboe.")]}
    asyncio.run(agent.ainvoke(question)) if is_async else agent.invoke(question)
    assert len(ada.memories()) == (not private)
    assert roles(chat) == ["user", "assistant", "tool", "assistant"]
