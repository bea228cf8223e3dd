import asyncio
import json
import random

import pytest

from tests.learning.models import FakeModel
from tests.search.test_index import cached_bytes, term_bytes
from tests.search.toys import Toy
from tests.talk import assistant, calls, result, turn, user
from wellkept import (
    AsyncMemory,
    InvalidInput,
    LongTerm,
    RecordType,
    Retention,
    RollingSummary,
    SessionKey,
    Sessions,
    Window,
)
from wellkept.agent import Agent, ScriptedModel
from wellkept.importers import import_file
from wellkept.tooling import Toolbox

SECRET = "I am buying a telescope."
LAST_TURN = Window(turns=1)


def recalled(space, chat, query="telescope", **options):
    """What a chat's prompt recalls, when its window is only the last turn."""
    context = space.chat(chat, policy=LAST_TURN).context(budget=2000, query=query, **options)
    return sorted(hit.text for hit in context.recalled)


def privacy(space):
    return {each.id: each.private for each in space.chats()}


def scores(hits):
    return [(hit.text, hit.score, hit.why) for hit in hits]


@pytest.mark.parametrize("indexed", [True, False])
def test_only_the_chat_itself_recalls_what_was_said_in_it(ada, indexed):
    ada.remember("Has a telescope stand.")
    ada.chat("secret", private=True).append([user(SECRET), *turn(1)])
    ada.chat("other secret", private=True).append(turn(2))
    ada.chat("open").append(turn(3))
    if indexed:
        ada.flush()
    assert SECRET in recalled(ada, "secret")
    assert "Has a telescope stand." in recalled(ada, "secret")
    assert recalled(ada, "open") == recalled(ada, "other secret") == ["Has a telescope stand."]
    assert [hit.text for hit in ada.recall("telescope")] == ["Has a telescope stand."]
    assert "buying" not in Toolbox(ada.tools(chat="open")).call("recall", {"query": "telescope"}).text
    assert privacy(ada) == {"secret": True, "other secret": True, "open": False}


def test_a_private_chat_of_a_shared_space_is_not_included_even_in_one_of_the_same_name(memory, ada):
    team = memory.shared("team")
    team.chat("secret", private=True).append(user(SECRET))
    ada.chat("secret", private=True).append(turn(1))
    assert recalled(ada, "secret", include=[team]) == []


def test_it_holds_for_other_processes_and_imports(open_memory, shared_url, tmp_path):
    here, there = (open_memory(shared_url).user("ada") for _ in range(2))
    here.chat("secret", private=True).append([])
    there.chat("secret").append(user(SECRET))
    (tmp_path / "more.jsonl").write_text(json.dumps(user("The telescope is blue.")))
    import_file(there, tmp_path / "more.jsonl", chat="secret")
    assert len(here.chat("secret").messages()) == 2
    assert here.recall("telescope") == there.recall("telescope") == []


@pytest.mark.parametrize("lose", ["forget", "expire", "end"])
def test_it_survives_the_loss_of_the_last_message_even_through_an_export(memory, ada, clock, lose):
    chat = ada.chat("c", private=True, retention=Retention.session() if lose == "end" else Retention.days(1))
    ids = chat.append(user("Hello"))
    clock.advance(days=2 if lose == "expire" else 0)
    {"forget": lambda: ada.forget(ids), "expire": memory.sweep, "end": chat.end}[lose]()
    assert ada.chats() == []
    restored = memory.user("restored")
    restored.restore(ada.export())
    for space in (ada, restored):
        space.chat("c").append(user(SECRET))
        assert privacy(space) == {"c": True}
        assert space.recall("telescope") == []


def test_clearing_frees_the_id_but_a_private_handle_stays_private(ada):
    chat = ada.chat("c", private=True)
    chat.append(user("Hello"))
    chat.clear()
    chat.append(user(SECRET))
    assert privacy(ada) == {"c": True}
    chat.clear()
    ada.chat("c").append(user(SECRET))
    assert len(ada.recall("telescope")) == 1


def test_a_chat_that_is_not_private_cannot_become_so(ada):
    [said] = ada.chat("c").append(user("Hello"), idempotency_key="1")
    chat = ada.chat("c", private=True)
    for refused in (
        lambda: chat.append(user(SECRET)),
        lambda: chat.append([]),
        lambda: chat.append(user("Hello"), idempotency_key="1"),
        lambda: chat.context(budget=500, preview=True),
        lambda: chat.fork(said, "fork"),
        lambda: Agent(ScriptedModel(["OK"])).run(chat, SECRET),
    ):
        with pytest.raises(InvalidInput, match="is not private"):
            refused()
    assert chat.messages() == [user("Hello")]
    assert privacy(ada) == {"c": False}


@pytest.mark.parametrize("value", [None, "no", 1])
def test_private_must_be_true_or_false(open_memory, value):
    with pytest.raises(InvalidInput, match="private must be a bool"):
        open_memory("memory://").user("ada").chat("c", private=value)


def test_a_fork_is_private_and_recalls_only_its_own_branch(ada):
    first, later = ada.chat("c", private=True).append([user(SECRET), user("The telescope is blue.")])
    ada.chat("c").fork(first, "empty", before=True).append(user("A telescope lens."))
    ada.chat("c").fork(later, "fork", before=True).append(user("And then?"))
    assert privacy(ada) == {"c": True, "empty": True, "fork": True}
    assert recalled(ada, "fork") == recalled(ada, "c") == [SECRET]
    ada.chat("c").clear()
    ada.chat("c", private=True).append(user("Hello"))
    assert (recalled(ada, "c"), recalled(ada, "fork"), ada.recall("telescope")) == ([], [SECRET], [])


def test_another_process_sees_shared_messages_leave_and_join_a_private_chat(open_memory, shared_url):
    here, there = (open_memory(shared_url).user("ada") for _ in range(2))
    _, last = here.chat("c", private=True).append([user(SECRET), user("Hello")])
    here.chat("c").fork(last, "fork")
    assert recalled(there, "c") == [SECRET]
    here.chat("c").clear()
    here.chat("c", private=True).append(user("Hello"))
    assert recalled(there, "c") == []
    here.chat("c").clear()
    here.chat("fork").fork(last, "c")
    assert recalled(there, "c") == [SECRET]


def test_a_chat_that_is_not_private_cannot_be_forked_into_a_private_one(ada):
    [said] = ada.chat("open").append(user("Hello"))
    ada.chat("secret", private=True).append([])
    with pytest.raises(InvalidInput, match="exists already"):
        ada.chat("open").fork(said, "secret")


def test_it_is_summarised_but_nothing_is_learnt_from_it(open_memory, url):
    model = FakeModel()
    long_term = LongTerm(extract=True, summaries=True, summary_turns=1)
    ada = open_memory(url, model=model, long_term=long_term).user("ada")
    ada.chat("secret", private=True).append([user(SECRET), assistant("Nice."), *turn(1), *turn(2)])
    ada.chat("open").append([user("I play the oboe."), assistant("Nice."), *turn(3)])
    ada.flush()
    assert "oboe" in model.seen
    assert "telescope" not in model.seen
    chat = ada.chat("secret", policy=RollingSummary(turns=1))
    chat.append(turn(4))
    ada.flush()
    assert "telescope" in chat.summary().text
    assert "telescope" in str(chat.context(budget=2000, query="").messages)
    assert not any("telescope" in each.text for each in ada.memories())


def test_a_memory_cannot_cite_it(ada):
    [public] = ada.chat("open").append(user("Hello"))
    chat = ada.chat("secret", private=True, policy=RollingSummary(turns=1))
    said, *_ = chat.append([user(SECRET), assistant("Nice."), *turn(1), *turn(2)])
    ada.flush()
    for source in (said, chat.summary().id):
        with pytest.raises(InvalidInput, match="in a private chat"):
            ada.remember("Wants a telescope.", sources=[public, source])
    assert ada.memories() == []


@pytest.mark.parametrize("named", ["secret", None])
def test_its_tools_read_and_delete_but_save_nothing_for_other_chats(memory, ada, named):
    memory.define(RecordType("prefs", schema={"type": "object"}))
    memory.define(RecordType("cart", schema={"type": "object"}, scope="session"))
    ada.notes.write("a.md", "Oboe")
    tools = Toolbox(ada.tools(chat=named))  # Made before the chat became private.
    ada.chat("secret", private=True).append(user(SECRET))
    for name, arguments in {
        "remember": {"text": SECRET},
        "write_note": {"path": "b.md", "text": SECRET},
        "edit_note": {"path": "a.md", "old": "Oboe", "new": SECRET},
        "move_note": {"path": "a.md", "to": "telescope.md"},
        "set_prefs": {"value": {"wish": SECRET}},
    }.items():
        assert "private" in tools.call(name, arguments).text
    assert [each.type for each in ada.mentions("telescope")] == ["message"]
    assert not named or tools.call("set_cart", {"value": {"item": "telescope"}}).text == "Saved."
    assert "Oboe" in tools.call("recall", {"query": "oboe"}).text
    assert tools.call("delete_note", {"path": "a.md"}).text == "Deleted."


def test_tools_that_name_no_chat_tell_two_running_turns_apart_by_their_stored_calls(open_memory, clock):
    ada = open_memory("memory://").user("ada")
    tools, wish = Toolbox(ada.tools()), {"text": SECRET}
    ada.chat("secret", private=True).append([user(SECRET), calls(remember=wish | {"key": None})])
    model = ScriptedModel([ScriptedModel.call("remember", text="Plays the oboe."), "Noted."])
    Agent(model).run(ada.chat("open"), "I play the oboe.", tools=tools)
    clock.advance(days=1)
    assert "This chat is private" in tools.call("remember", wish).text
    assert [each.text for each in ada.memories()] == ["Plays the oboe."]

    ada.chat("secret").append([result("remember", "Refused."), assistant("I cannot save that here.")])
    ada.chat("open").append(user(SECRET))
    assert not tools.call("remember", wish).is_error


def test_a_private_turn_that_never_ends_stops_only_tools_that_name_no_chat_and_not_for_long(
    open_memory, clock
):
    ada = open_memory("memory://").user("ada")
    ada.chat("secret", private=True).append(user(SECRET))
    ada.chat("open").append(user("I play the oboe."))
    fact = {"text": "Plays the oboe."}
    assert "A private chat is waiting" in Toolbox(ada.tools()).call("remember", fact).text
    assert not Toolbox(ada.tools(chat="open")).call("remember", fact).is_error
    clock.advance(minutes=16)
    assert not Toolbox(ada.tools()).call("remember", fact).is_error


@pytest.mark.parametrize("private", [False, True])
def test_a_stored_call_is_recognised_after_its_arguments_were_converted(open_memory, clock, private):
    ada = open_memory("memory://").user("ada")
    fact = {"text": "Plays the oboe.", "importance": "4"}
    ada.chat("caller", private=private).append([user("I play the oboe."), calls(remember=fact)])
    clock.advance(hours=1)
    ada.chat("other", private=not private).append(user("Hello?"))
    assert Toolbox(ada.tools()).call("remember", fact).is_error == private


def test_an_agent_saves_nothing_from_a_private_chat_with_another_spaces_tools(open_memory):
    memory = open_memory("memory://")
    team, model = memory.shared("team"), ScriptedModel([ScriptedModel.call("remember", text=SECRET), "No."])
    Agent(model).run(memory.user("ada").chat("secret", private=True), SECRET, tools=team.tools())
    assert team.memories() == []


def test_a_private_chat_with_no_open_turn_stops_no_save(open_memory):
    ada, fact = open_memory("memory://").user("ada"), {"text": "Plays the oboe."}
    ada.chat("unused", private=True).append({"role": "system", "content": "Be brief."})
    ada.chat("moved on", private=True).append(
        [user("Hi"), calls(remember=fact), user("Stop."), assistant("Yes.")]
    )
    assert not Toolbox(ada.tools()).call("remember", fact).is_error


def test_what_it_recalls_does_not_count_as_an_access(ada):
    stand = ada.remember("Has a telescope stand.")
    ada.chat("secret", private=True).append(user(SECRET))
    assert recalled(ada, "secret") == ["Has a telescope stand."]
    assert "stand" in Toolbox(ada.tools(chat="secret")).call("recall", {"query": "telescope"}).text
    ada.flush()
    assert ada.get(stand).access_count == 0


@pytest.mark.parametrize("how", ["forget", "erase"])
def test_it_can_be_found_and_deleted_from_the_store_and_the_cache(ada, how):
    ada.chat("secret", private=True).append([user(SECRET), user("Hello")])
    assert recalled(ada, "secret") == [SECRET]
    assert term_bytes("telescope") in cached_bytes(ada)
    assert (ada.forget(ada.mentions("telescope")) if how == "forget" else ada.erase()).messages
    assert term_bytes("telescope") not in cached_bytes(ada)
    assert "telescope" not in "".join(ada.export())


def test_it_survives_a_restore_a_backup_and_a_rebuild(open_memory, memory, ada, sqlite_url):
    _, last = ada.chat("secret", private=True).append([user(SECRET), user("Hello")])
    ada.chat("secret").fork(last, "fork")
    ada.flush()
    restored = memory.user("restored")
    restored.restore(ada.export())
    assert restored.restore(ada.export()).added == 0
    assert list(restored.export()) == list(ada.export())
    assert memory.check().ok
    assert memory.check(rebuild=True).ok
    memory.backup(sqlite_url + ".copy")
    for space in (ada, restored, open_memory(sqlite_url + ".copy").user("ada")):
        assert privacy(space) == {"secret": True, "fork": True}
        assert (space.recall("telescope"), recalled(space, "fork")) == ([], [SECRET])


def test_a_chat_that_begins_during_an_export_is_restored_as_private(memory, ada):
    ada.chat("open").append(user("Hello"))
    export = ada.export()
    lines = [next(export) for _ in range(3)]
    ada.chat("secret", private=True).append(user(SECRET))
    restored = memory.user("restored")
    restored.restore([*lines, *export])
    assert privacy(restored) == {"open": False, "secret": True}
    assert restored.recall("telescope") == []


@pytest.mark.parametrize("exported", [True, False])
def test_a_restore_does_not_merge_a_private_chat_with_one_that_is_not(memory, ada, exported):
    ada.remember("Plays the oboe.")
    ada.chat("c", private=exported).append(user(SECRET))
    target = memory.user("target")
    target.chat("c", private=not exported).append(user("Hello"))
    before = list(target.export())
    with pytest.raises(InvalidInput, match="'c' is private in"):
        target.restore(ada.export())
    assert list(target.export()) == before


def test_async_handles_and_sessions_take_it(url):
    async def main():
        async with AsyncMemory(url, embedder=None, background=False) as memory:
            ada = memory.user("ada")
            await ada.chat("a", private=True).append(user(SECRET))
            chat = Sessions(memory, tenant=None).chat(SessionKey(user="ada", session="b"), private=True)
            await chat.append(user(SECRET))
            return [each.private for each in await ada.chats()], await ada.recall("telescope")

    assert asyncio.run(main()) == ([True, True], [])


WORDS = ["oboe", "kayak", "garden", "Ghent", "soup", "piano", "winter", "sister"]


class TwoHistories:
    """Ada has public and private chats. Bo has the same public ones, and no others."""

    def __init__(self, memory, seed):
        self.memory, self.random = memory, random.Random(seed)
        self.ada, self.bo = memory.user("ada"), memory.user("bo")
        self.planted = {"p1": {"zyxa"}, "p2": {"zyxb"}}
        """For each private chat, the planted words that it may see. It says only its own, which sorts last."""
        self.say_in_public()
        for chat in self.planted:
            self.ada.chat(chat, private=True).append([])

    def words(self):
        return " ".join(self.random.sample(WORDS, 3))

    def say_in_public(self):
        chat = self.random.choice(["a", "b"])
        messages = [user(f"I like {self.words()}."), assistant(f"Try {self.words()}.")]
        for space in (self.ada, self.bo):
            space.chat(chat).append(messages)
            space.flush()

    def say_in_private(self):
        chat = self.random.choice(list(self.planted))
        text = f"I like {max(self.planted[chat])} and {self.words()}."
        policy = self.random.choice([None, RollingSummary(turns=1)])
        self.ada.chat(chat, policy=policy).append([user(text) | {"name": "Oboe"}, assistant(text)])
        Toolbox(self.ada.tools(chat=chat)).call("remember", {"text": text})
        if self.random.random() < 0.5:
            self.ada.flush()

    def fork(self):
        chat, new = self.random.choice(list(self.planted)), f"p{len(self.planted) + 1}"
        if entries := self.ada.chat(chat).entries():
            self.ada.chat(chat).fork(self.random.choice(entries).id, new)
            self.planted[new] = self.planted[chat] | {f"zyx{chr(ord('a') + len(self.planted))}"}

    def delete(self):
        chat = self.ada.chat(self.random.choice(list(self.planted)), policy=LAST_TURN)
        chat.trim() if self.random.random() < 0.5 else self.ada.forget(chat.entries())

    def restore(self):
        lines = list(self.ada.export())
        self.ada.erase()
        self.ada.restore(lines)
        self.ada.flush()

    def check(self):
        every_word = set().union(*self.planted.values())
        query = f"{' '.join(sorted(every_word))} {self.words()}"
        assert scores(self.ada.recall(query, k=50, preview=True)) == scores(
            self.bo.recall(query, k=50, preview=True)
        )
        assert "zyx" not in Toolbox(self.ada.tools()).call("recall", {"query": query, "limit": 20}).text
        for chat in ["a", "b", *self.planted]:
            context = self.ada.chat(chat, policy=LAST_TURN).context(budget=4000, query=query, notes=True)
            assert {word for word in every_word if word in str(context)} <= self.planted.get(chat, set())


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", range(2))
def test_a_planted_word_reaches_no_other_chat_and_changes_no_score(open_memory, url, seed):
    model = FakeModel()
    long_term = LongTerm(extract=True, summaries=True, summary_turns=2, working_size=1000)
    memory = open_memory(
        url, embedder=Toy(dimensions=32) if seed % 2 else None, model=model, long_term=long_term
    )
    history = TwoHistories(memory, seed)
    steps = [history.say_in_private] * 7 + [history.say_in_public] * 4
    steps += [history.fork, history.fork, history.delete, history.delete, history.restore]
    history.random.shuffle(steps)
    for step in steps:
        step()
        history.check()
    assert history.ada.memories()
    assert not any("zyx" in each.text for each in history.ada.memories())
    assert memory.check().ok
