import asyncio
from dataclasses import replace

import pytest
from agents import Agent, RunConfig, Runner, Session, SessionSettings, SQLiteSession, function_tool, handoff
from agents.extensions.handoff_filters import remove_all_tools
from agents.testing import ScriptedModel, assistant_message, function_call

from tests.prompt.providers import texts, true_tokens
from wellkept import AsyncMemory, BudgetExceeded, InvalidInput, Window
from wellkept.integrations.openai_agents import WellkeptSession, function_tools

UNTRACED = RunConfig(tracing_disabled=True)


@pytest.fixture
def url():
    return "memory://"


@pytest.fixture(params=["whole", "streamed"])
def run(request):
    async def running(agent, input, session, config):
        if request.param == "whole":
            return await Runner.run(agent, input, session=session, run_config=config, max_turns=20)
        result = Runner.run_streamed(agent, input, session=session, run_config=config, max_turns=20)
        async for _ in result.stream_events():
            pass
        return result

    return lambda agent, input, session, config=UNTRACED: asyncio.run(running(agent, input, session, config))


def says(text):
    return [assistant_message(text, item_id=f"msg_{text}")]


def calls(name, **arguments):
    return [function_call(name, arguments, call_id=f"call_{name}")]


def user(text):
    return {"role": "user", "content": text}


def desk(tools=(), **handing):
    """An agent that uses a tool, and hands over to another, which answers twice."""
    steps = [calls("remember", text="Has a red bicycle."), calls("transfer_to_expert"), says("A"), says("B")]
    model = ScriptedModel(steps)
    expert = Agent("expert", model=model)
    return Agent(
        "desk", model=model, tools=function_tools(tools), handoffs=[handoff(expert, **handing)]
    ), model


def test_it_gives_the_model_and_keeps_what_the_sdks_own_session_does(ada, run):
    seen = []
    for session in (WellkeptSession(ada.chat("monday")), SQLiteSession("monday")):
        agent, model = desk(ada.tools())
        run(run(agent, "Note my bicycle.", session).last_agent, "Thanks.", session)
        seen.append(([call.input for call in model.calls], asyncio.run(session.get_items())))
    assert seen[0] == seen[1]
    assert len(ada.chat("monday").messages()) == 8
    assert [each.text for each in ada.memories()] == ["Has a red bicycle."]


def test_the_memory_tools_save_nothing_from_a_private_session(ada, run):
    run(desk(ada.tools())[0], "Note my bicycle.", WellkeptSession(ada.chat("secret", private=True)))
    assert ada.memories() == []
    run(desk(ada.tools())[0], "Note my bicycle.", WellkeptSession(ada.chat("open")))
    assert len(ada.memories()) == 1


@pytest.mark.parametrize("handing", [{}, {"input_filter": remove_all_tools}, {"nest_handoff_history": True}])
def test_a_packed_run_recalls_and_stores_only_what_a_plain_run_does(ada, run, handing):
    ada.remember("The locker is number 418.")
    logs = []
    for name in ("plain", "packed"):
        session = WellkeptSession(ada.chat(name))
        config = session.run_config(UNTRACED, budget=2100) if name == "packed" else UNTRACED
        agent, model = desk(ada.tools(), **handing)
        expert = run(agent, "Which locker is mine?", session, config).last_agent
        run(expert, "Which locker is mine?", session, config)
        logs.append(ada.chat(name).messages())
    assert [str(call.input).count("number 418") for call in model.calls] == [1, 1, 1, 1]
    assert logs[0] == logs[1]
    assert "number 418" not in str(logs[1])


def test_a_handoffs_filter_still_decides_what_the_next_agent_sees(ada, run):
    session = WellkeptSession(ada.chat("monday"))
    agent, model = desk(ada.tools(), input_filter=remove_all_tools)
    run(agent, "Note it.", session, session.run_config(UNTRACED, budget=2100))
    assert ["red bicycle" in str(call.input) for call in model.calls] == [False, True, False]


def test_a_long_chat_in_another_format_is_packed_within_the_budget(ada, run):
    chat, model = ada.chat("monday"), ScriptedModel([says("418")])
    chat.append([user("My locker is number 418."), *(user(f"Small talk, part {n}.") for n in range(300))])
    chat.append({"role": "assistant", "content": [{"type": "text", "text": "Quite so."}]})
    session = WellkeptSession(chat)
    run(Agent("a", model=model), "Which locker?", session, session.run_config(UNTRACED, budget=400))
    sent = model.last_call.input
    assert 3 < len(sent) < 50
    assert sent[-2] == {"role": "assistant", "content": "Quite so."}
    assert "number 418" in sent[-1]["content"]


def test_a_packed_run_that_waits_for_approval_stores_nothing_recalled_when_it_resumes(ada, run):
    ada.remember("The locker is number 418.")
    session = WellkeptSession(ada.chat("monday"))
    config = session.run_config(UNTRACED, budget=2100)
    agent, model = desk(replace(each, needs_approval=True) for each in ada.tools())
    paused = run(agent, "Which locker is mine?", session, config)
    assert len(ada.memories()) == 1
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    assert run(agent, state, session, config).final_output == "A"
    assert "418" in str(model.last_call.input)
    log = ada.chat("monday").messages()
    assert (len(log), "418" in str(log), len(ada.memories())) == (6, False, 2)


def test_a_mistaken_call_goes_back_to_the_model(ada, run):
    model = ScriptedModel([calls("remember", text="Hi", user="bo"), says("Sorry")])
    run(Agent("a", model=model, tools=function_tools(ada.tools())), "Hi", None)
    assert "remember did not run" in model.last_call.input[-1]["output"]
    assert ada.memories() == []


def test_items_are_limited_by_the_call_then_the_settings_then_the_policy(ada):
    chat, items = ada.chat("monday", policy=Window(3)), [user(str(n)) for n in range(5)]
    plain, limited = WellkeptSession(chat), WellkeptSession(chat, session_settings=SessionSettings(limit=2))
    asyncio.run(plain.add_items(items))
    assert isinstance(plain, Session)
    assert [asyncio.run(each.get_items()) for each in (plain, limited)] == [items[2:], items[3:]]
    assert [asyncio.run(limited.get_items(n)) for n in (4, 9, 0, -1)] == [items[1:], items, [], []]


def test_popping_forgets_and_clearing_clears(ada):
    session = WellkeptSession(chat := ada.chat("monday"))
    ids = chat.append([user("I keep bees."), user("I keep goats.")])
    ada.remember("Keeps goats.", sources=ids[1:])
    assert asyncio.run(session.pop_item()) == user("I keep goats.")
    assert (ada.recall("goats"), len(ada.recall("bees"))) == ([], 1)
    asyncio.run(session.clear_session())
    assert (ada.recall("bees"), asyncio.run(session.pop_item())) == ([], None)


@pytest.mark.parametrize("flushed", [False, True])
def test_popping_a_change_of_mind_has_one_result_however_far_the_background_work_is(open_memory, flushed):
    ada = open_memory("memory://").user("ada")
    ada.chat("monday").append([user("I live in Berlin."), user("I moved to Lisbon.")])
    if flushed:
        ada.flush()
    asyncio.run(WellkeptSession(ada.chat("monday")).pop_item())
    assert ada.profile() == []


def test_popping_from_a_fork_leaves_the_original_whole(ada):
    [id] = ada.chat("monday").append(user("Hello"))
    fork = ada.chat("monday").fork(id, "again")
    assert asyncio.run(WellkeptSession(fork).pop_item()) == user("Hello")
    assert (fork.messages(), ada.chat("monday").messages()) == ([], [user("Hello")])


def test_pops_at_once_each_take_another_item():
    async def popped():
        async with AsyncMemory("memory://", embedder=None) as memory:
            session = WellkeptSession(memory.user("ada").chat("monday"))
            await session.add_items([user(str(n)) for n in range(6)])
            return await asyncio.gather(*(session.pop_item() for _ in range(6)))

    assert sorted(each["content"] for each in asyncio.run(popped())) == list("012345")


def test_a_space_is_not_taken_for_a_chat(ada):
    with pytest.raises(InvalidInput, match="must be a Chat, not Space"):
        WellkeptSession(ada)


def test_the_history_that_a_session_sends_is_encodable(ada):
    ada.chat("monday").append({"role": "user", "content": "Bees \ud83d"})
    items = asyncio.run(WellkeptSession(ada.chat("monday")).get_items())
    assert items == [{"role": "user", "content": "Bees \ufffd"}]


def test_a_sessions_limit_leaves_no_result_without_its_call(ada):
    call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "dry"}
    ada.chat("monday").append([call, result, reply := {"role": "assistant", "content": "It is dry."}])
    session = WellkeptSession(ada.chat("monday"), session_settings=SessionSettings(limit=2))
    assert asyncio.run(session.get_items()) == [reply]


@function_tool
def page(number: int, words: int = 100) -> str:
    return f"Page {number}. " + "word " * words


def reading(pages, **more):
    return [[function_call("page", {"number": n, **more}, call_id=f"call_{n}")] for n in range(pages)]


def largest_prompt(model):
    return max(sum(map(true_tokens, texts(call.input))) for call in model.calls)


def test_a_long_tool_loop_stays_within_the_budget_and_mostly_only_grows(ada, run):
    ada.remember("The locker is number 418.")
    model, session = ScriptedModel([*reading(14), says("Done")]), WellkeptSession(ada.chat("monday"))
    run(
        Agent("a", model=model, tools=[page]),
        "Which locker?",
        session,
        session.run_config(UNTRACED, budget=1000),
    )
    prompts = [call.input for call in model.calls]
    assert largest_prompt(model) <= 1000
    assert all(f"Page {n}." in each[-1]["output"] for n, each in enumerate(prompts[1:]))
    assert all(str(each).count("number 418") == 1 for each in prompts)
    assert sum(prompts[n + 1][: len(prompts[n])] != prompts[n] for n in range(14)) <= 3
    assert len(ada.chat("monday").messages()) == 30


def test_a_loop_after_a_filtered_handoff_stays_within_the_budget_too(ada, run):
    model = ScriptedModel([calls("transfer_to_expert"), *reading(2, words=3000), says("Done")])
    expert = handoff(Agent("expert", model=model, tools=[page]), input_filter=remove_all_tools)
    session = WellkeptSession(ada.chat("monday"))
    run(Agent("a", model=model, handoffs=[expert]), "Read", session, session.run_config(UNTRACED, budget=500))
    assert largest_prompt(model) <= 500
    assert "transfer_to_expert" not in str(model.last_call.input)
    assert model.last_call.input[-1]["output"].startswith("Page 1.")


def test_what_is_forgotten_during_a_run_leaves_its_next_prompt(ada, run):
    id = ada.remember("The locker is number 418.")

    @function_tool
    def tidy() -> str:
        ada.forget(id)
        return "Done"

    model, session = ScriptedModel([calls("tidy"), says("Gone")]), WellkeptSession(ada.chat("monday"))
    run(
        Agent("a", model=model, tools=[tidy]),
        "Which locker?",
        session,
        session.run_config(UNTRACED, budget=1000),
    )
    assert ["number 418" in str(call.input) for call in model.calls] == [True, False]


@pytest.mark.parametrize("policy", [None, "omit"])
def test_the_configs_policy_for_reasoning_ids_and_its_filter_apply_to_every_prompt(ada, run, policy):
    reasoning = {"type": "reasoning", "id": "rs_old", "summary": []}
    ada.chat("monday").append([user("Hi"), reasoning, {"role": "assistant", "content": "Hello."}])
    base = replace(
        UNTRACED,
        reasoning_item_id_policy=policy,
        call_model_input_filter=lambda call: replace(call.model_data, instructions="Filtered"),
    )
    model, session = ScriptedModel([*reading(1), says("Done")]), WellkeptSession(ada.chat("monday"))
    run(Agent("a", model=model, tools=[page]), "Read", session, session.run_config(base, budget=1000))
    sent = [(call.input[1]["type"], "id" in call.input[1], call.system_instructions) for call in model.calls]
    assert sent == [("reasoning", policy is None, "Filtered")] * 2


def test_the_budget_covers_instructions_and_tools(ada, run):
    chat, rules = ada.chat("monday"), "Be kind. " * 200
    chat.append([user("word " * 50), {"role": "assistant", "content": "Yes."}] * 60)
    model, session = ScriptedModel([*reading(1), says("Done")]), WellkeptSession(chat)
    agent = Agent("a", model=model, instructions=rules, tools=[replace(page, description=rules)])
    run(agent, "Read", session, session.run_config(UNTRACED, budget=2000))
    assert 200 < largest_prompt(model) <= 2000 - 2 * true_tokens(rules)
    with pytest.raises(BudgetExceeded, match="instructions"):
        run(agent, "Read", session, session.run_config(UNTRACED, budget=1000))


@pytest.mark.parametrize("private", [False, True])
def test_an_unanswered_private_chat_does_not_stop_another_session_from_saving(ada, run, private):
    ada.chat("abandoned", private=True).append(user("Hello?"))
    session = WellkeptSession(ada.chat("monday", private=private))
    run(desk(ada.tools())[0], "Note my bicycle.", session, session.run_config(UNTRACED, budget=4000))
    assert len(ada.memories()) == (not private)
