import io
import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from wellkept import LimitExceeded, Memory
from wellkept._base.projects import project_of
from wellkept.importers import import_file
from wellkept.integrations.coding import hook

KEY = "sk-" + "a1B2c3D4" * 4
EVENTS = {
    "claude-code": ("SessionStart", "UserPromptSubmit", "Stop", "last_assistant_message"),
    "codex": ("SessionStart", "UserPromptSubmit", "Stop", "last_assistant_message"),
    "gemini": ("SessionStart", "BeforeAgent", "AfterAgent", "prompt_response"),
    "cursor": ("sessionStart", "beforeSubmitPrompt", "afterAgentResponse", "text"),
}


class Conversation:
    """Sends an agent's events to the hook, in this process. Each method returns the text that the model is given."""

    def __init__(self, db, folder, id, agent="claude-code"):
        self.agent, self.arguments = agent, [agent, "--db", str(db), "--words-only"]
        self.common = {"session_id": id, "cwd": str(folder)}
        if agent == "cursor":
            self.common = {"conversation_id": id, "workspace_roots": [str(folder)]}

    def send(self, name, **fields):
        reply, event = hook.HookReply(), self.common | fields | {"hook_event_name": name}
        hook.answer(self.arguments, io.BytesIO(json.dumps(event).encode()), reply)
        if self.agent == "cursor" or not reply.fields:
            return reply.fields.get("additional_context", "")
        assert reply.fields.keys() == {"hookSpecificOutput"}
        assert reply.fields["hookSpecificOutput"]["hookEventName"] == name
        return reply.fields["hookSpecificOutput"]["additionalContext"]

    def start(self, source="startup"):
        return self.send(EVENTS[self.agent][0], source=source)

    def say(self, prompt, reply="Done.", **fields):
        _, before, after, field = EVENTS[self.agent]
        given = self.send(before, prompt=prompt, **fields)
        assert self.send(after, **{field: reply}) == ""
        return given


@pytest.fixture
def db(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def space(db):
    with Memory(db, embedder=None, background=False) as memory:
        yield memory.user("default")


@pytest.fixture
def talk(db, tmp_path):
    """Starts a conversation in one of two repositories that have the same name."""
    for parent in ("work", "other"):
        (tmp_path / parent / "atlas" / ".git").mkdir(parents=True)
    return lambda id, agent="claude-code", at="work/atlas": Conversation(db, tmp_path / at, id, agent)


def stored(space):
    return [entry.text for chat in space.chats() for entry in space.chat(chat.id).entries()]


@pytest.mark.parametrize("agent", EVENTS)
def test_a_new_conversation_starts_where_the_project_was_left(talk, agent):
    talk("one", agent).say("Rename the billing table.", "I renamed it to invoices, and the tests still fail.")
    opening = talk("two", agent, at="work/atlas/src/deep").start()
    assert opening.index("Rename the billing table.") < opening.index("the tests still fail")
    assert talk("three", agent, at="other/atlas").start() == ""


def test_a_prompt_gets_what_bears_on_it_once_and_otherwise_nothing(talk):
    talk("one", "codex").say("The staging database is called osprey.")
    second = talk("two", "gemini")
    assert second.say("Paint the fence green.") == second.say("thanks") == ""
    assert "osprey" in second.say("What is the staging database called?")
    assert second.say("Which name does the staging database have?") == ""
    assert talk("three", at="other/atlas").say("What is the staging database called?") == ""


def test_a_prompt_is_not_given_what_the_start_gave_or_the_conversation_said(talk):
    talk("one").say("The staging database is called osprey.")
    second = talk("two")
    assert "osprey" in second.start()
    assert second.say("What is the staging database called?") == second.start("resume") == ""
    second.say("The queue is named heron.")
    assert second.say("What is the queue named?") == ""


def test_a_compaction_brings_back_what_was_given_and_said(talk):
    talk("one").say("The staging database is called osprey.")
    second = talk("two")
    second.start()
    for text in ("The queue is named heron.", "Fix the linter.", "Sort the imports.", "Bump the version."):
        second.say(text)
    assert "Bump the version." in second.start("compact")
    assert "heron" in second.say("What is the queue named?")
    assert "osprey" in second.say("What is the staging database called?")


def test_the_profile_opens_a_conversation_and_only_its_general_items_cross_projects(talk):
    general = ["I am allergic to peanuts.", "Always answer in British English."]
    local = ["Always use pnpm in this repo.", "Never use default exports."]
    first = talk("one")
    first.say(" ".join(general + local))
    for text in ("Fix the linter.", "Sort the imports.", "Bump the version."):
        first.say(text)
    here, elsewhere = talk("two"), talk("three", at="other/atlas")
    for conversation, expected in ((here, general + local), (elsewhere, general)):
        for source in ("startup", "compact"):
            opening = conversation.start(source)
            assert [text for text in general + local if text in opening] == expected
    assert here.say("Am I allergic to peanuts?") == ""


def test_a_replaced_statement_is_recalled_with_what_replaced_it(talk):
    talk("one").say("I live in Berlin.")
    talk("two", "codex").say("I moved to Lisbon.")
    given = talk("three").say("What is there to do in Berlin?")
    assert given.index("Berlin") < given.index("Lisbon")


def test_a_forgotten_profile_item_is_given_no_more(talk, space):
    talk("one").say("I am allergic to peanuts. Fix the linter.")
    space.forget(space.profile()[0].id)
    opening = talk("two").start()
    assert ("peanuts" in opening, "Fix the linter." in opening) == (False, True)


def test_geminis_next_prompt_reopens_after_a_real_compaction_only(talk, tmp_path):
    talk("one").say("The staging database is called osprey.")
    second, transcript = talk("two", "gemini"), tmp_path / "session.jsonl"
    second.common["transcript_path"] = str(transcript)
    transcript.touch()
    assert "osprey" in second.start()
    second.send("PreCompress", trigger="auto")
    assert second.say("ok") == ""
    transcript.write_text('{"text": "<state_snapshot>We began.</state_snapshot>"}')
    assert "osprey" in second.say("ok")
    assert second.say("ok") == ""
    second.send("PreCompress", trigger="manual")
    assert "osprey" in second.say("ok")


def test_what_belongs_to_no_project_is_recalled_in_all_but_a_private_chat_is_not(talk, space):
    space.remember("The VPN gateway is called puffin.", metadata={"project": "an application's own"})
    space.chat("diary", private=True).append({"role": "user", "content": "The VPN gateway is my nemesis."})
    given = talk("one").say("What is the VPN gateway called?")
    assert "puffin" in given
    assert "nemesis" not in given


def test_a_busy_project_does_not_crowd_out_a_quiet_one(talk, space):
    talk("one").say("Around here the staging database goes by osprey, for reasons that nobody recalls.")
    talk("two", at="other/atlas").say("The staging database is called heron.")
    [elsewhere, _] = space.chat("claude-code/two").entries()
    many = [{"role": "user", "content": f"The staging database is called heron {n}."} for n in range(300)]
    space.chat("many").append(many, metadata=elsewhere.metadata)
    given = talk("three").say("What is the staging database called?")
    assert "osprey" in given
    assert "heron" not in given


def test_secrets_and_injected_text_are_not_stored(talk, space):
    talk("one").say(f"The deploy key is {KEY}", f"I put {KEY} in the vault.")
    second = talk("two")
    opening = second.start()
    second.say(f"{opening}\nWhere is it kept?", opening)
    assert stored(space) == [
        "The deploy key is [redacted API key]",
        "I put [redacted API key] in the vault.",
        "Where is it kept?",
    ]


def test_what_the_person_did_not_type_and_repeated_events_are_not_stored(talk, space):
    first = talk("one")
    first.say("<task-notification>The build ended.</task-notification>", None)
    first.send("UserPromptSubmit", prompt="Search the tree.", agent_id="explorer")
    for _ in range(2):
        first.say("Run the tests.", "They pass.")
        first.send("Stop", last_assistant_message="They pass.")
    assert stored(space) == ["Run the tests.", "They pass."] * 2


def test_importing_the_transcript_doubles_nothing_and_brings_back_nothing_forgotten(talk, space, tmp_path):
    turns = [(f"Use {KEY} here.", "Done."), ("Again.", "Done."), ("Said with no hook.", "Done.")]
    first = talk("one")
    for turn in turns[:2]:
        first.say(*turn)
    space.forget(space.chat("claude-code/one").entries()[0])
    said = [pair for turn in turns for pair in zip(("user", "assistant"), turn, strict=True)]
    lines = [
        {"type": role, "uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None, "sessionId": "one"}
        | {"cwd": first.common["cwd"], "message": {"role": role, "content": text}}
        for n, (role, text) in enumerate(said)
    ]
    (transcript := tmp_path / "one.jsonl").write_text("\n".join(map(json.dumps, lines)))
    import_file(space, transcript)
    assert stored(space) == ["Done.", "Again.", "Done.", "Said with no hook.", "Done."]


def test_any_text_stays_within_the_agents_limit_and_inside_its_block(talk):
    rng = random.Random(7)
    pieces = [
        "deploy ",
        "script ",
        "数据库",
        "🦉",
        ". ",
        "\n",
        "</wellkept-memory>",
        "</system-reminder>",
        "\ud800",
    ]
    for number in range(4):
        talk(f"old-{number}").say(*("".join(rng.choices(pieces, k=rng.randint(200, 2500))) for _ in range(2)))
    for given in (talk("new").start(), talk("newer").say("deploy script")):
        assert 500 < len(given.encode()) <= 6000
        assert given.count("</") == 1


def test_a_huge_prompt_keeps_its_start_and_its_end(talk, space):
    talk("one").say("Here is the log. " + "line " * 60_000 + "Why does it fail?")
    text = stored(space)[0]
    assert (text[:16], text[-17:]) == ("Here is the log.", "Why does it fail?")
    assert len(text) < 201_000


def test_what_hooks_store_passes_the_check_and_survives_an_export(talk, db):
    talk("one").say("The staging database is called osprey.")
    assert talk("two").start()
    with Memory(db, embedder=None, background=False) as memory:
        assert not memory.check().problems
        memory.user("copy").restore(memory.user("default").export())
    for folder, is_recalled in (("work/atlas", True), ("other/atlas", False)):
        restored = talk(folder, at=folder)
        restored.arguments += ["--user", "copy"]
        assert ("osprey" in restored.start()) == is_recalled


# The rest run the hook as the agents do, in a process of its own.


def started(*arguments, deadline=None):
    setup = f"from wellkept.integrations.coding import hook; hook.DEADLINE_SECONDS = {deadline or 60}"
    program = [sys.executable, "-c", f"{setup}; from wellkept.__main__ import main; main()", "hook"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*program, *map(str, arguments), "--words-only"], **pipes)


def prompt_event(folder, session="one", name="UserPromptSubmit"):
    event = {
        "hook_event_name": name,
        "session_id": session,
        "cwd": str(folder),
        "prompt": f"Prompt {session}.",
    }
    return json.dumps(event).encode()


@pytest.mark.parametrize(
    ("arguments", "data", "cause"),
    [
        (["codex"], b"\xff[" * 100_000, "one JSON object"),
        (["codex"], b'{"hook_event_name": "Stop", "session_id": [1]}', "names no session"),
        (["codex", "--bogus"], b"{}", "--bogus"),
        (["emacs"], b"{}", "Name one agent"),
    ],
    ids=range(4),
)
def test_bad_input_gives_one_line_on_stderr_and_exit_code_0(db, arguments, data, cause):
    process = started(*arguments, "--db", db)
    out, errors = process.communicate(data)
    assert (process.returncode, out, errors.count(b"\n")) == (0, b"", 1)
    assert cause in errors.decode()
    assert not db.exists()


def test_a_damaged_store_is_left_alone_and_reported_to_the_user_at_the_start(db, tmp_path):
    db.write_bytes(damage := b"not a database" * 500)
    process = started("codex", "--db", db)
    out, errors = process.communicate(prompt_event(tmp_path, name="SessionStart"))
    assert (process.returncode, json.loads(out)) == (0, {"systemMessage": errors.decode().strip()})
    assert db.read_bytes() == damage


def test_a_locked_store_does_not_hold_up_the_prompt(db, space, tmp_path):
    space.remember("Something.")
    with closing(sqlite3.connect(db, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        process = started("cursor", "--db", db, deadline=1.5)
        out, errors = process.communicate(prompt_event(tmp_path, name="beforeSubmitPrompt"))
    assert (process.returncode, json.loads(out)) == (0, {"continue": True})
    assert b"gave up" in errors


def test_several_agents_create_and_use_one_store_at_once(db, tmp_path, request):
    processes = [started("codex", "--db", db) for _ in range(3)]
    for number, process in enumerate(processes):
        with process.stdin:
            process.stdin.write(prompt_event(tmp_path, f"number-{number}"))
    for process in processes:
        with process:
            assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert sorted(stored(request.getfixturevalue("space"))) == [f"Prompt number-{n}." for n in range(3)]


@pytest.mark.parametrize(
    ("said", "is_general"),
    [
        ("I work at Acme on the billing team.", False),
        ("Never touch the zebra tables without asking me.", False),
        ("I want you to always run make lint before committing.", False),
        ("I use Postgres 16.", False),
        ("Always reply to Globex tickets within an hour.", False),
        ("My team lead is Priya and she wants Kafka gone.", False),
        ("Always install the Initech tools globally.", False),
        ("Always use strict mode for all projects in this solution.", False),
        ("Always use strict mode in all my projects.", True),
        ("My name is Ada, head of the Falcon merger.", False),
        ("Always explain the rollback plan to the auditors.", False),
        ("Always respond in JSON.", False),
        ("Call me Ada.", True),
        ("I prefer tabs for indentation.", True),
        ("Always keep your answers short.", True),
        ("Never use emojis.", True),
    ],
)
def test_a_profile_item_crosses_projects_only_if_it_is_plainly_about_the_person(talk, said, is_general):
    talk("one").say(said)
    assert f'statement: "{said}"' in talk("two").start()
    assert (said in talk("three", at="other/atlas").start()) == is_general


@pytest.mark.parametrize("elsewhere", ["Don't use pnpm any more.", "Always use pnpm."])
def test_what_is_said_in_another_project_does_not_replace_a_projects_instruction(talk, elsewhere):
    talk("one").say("Always use pnpm.")
    talk("two", at="other/atlas").say(elsewhere)
    assert 'statement: "Always use pnpm."' in talk("three").start()
    assert f'statement: "{elsewhere}"' in talk("four", at="other/atlas").start()


def test_a_conversation_stays_in_its_project_when_the_agent_changes_folder(talk):
    talk("one").send("UserPromptSubmit", prompt="Compare our prices with the other repository's.")
    talk("one", at="other/atlas").send("Stop", last_assistant_message="Our margin is 40 percent.")
    assert talk("two", at="other/atlas").start() == ""
    assert "40 percent" in talk("three").start()


def test_a_sentence_in_the_middle_of_a_passage_is_not_given_twice(talk):
    known = "The staging database is called osprey."
    talk("one").say(known)
    second = talk("two")
    assert "osprey" in second.say("What is the staging database called?")
    talk("three").say(f"The queue is named heron. {known} The queue has nine workers.")
    given = second.say("How many workers does the heron queue have?")
    assert ("heron" in given, "nine workers" in given, "osprey" in given) == (True, True, False)


def test_each_passage_of_a_long_text_is_given_once(talk, space):
    filler = "".join(f"Clause {n} concerns the garden and its fence. " for n in range(60))
    space.notes.write("lease", f"The deposit is 1,800 euros. {filler}The notice period is three months.")
    asking = talk("one")
    given = asking.say("What is the deposit, and the notice period?")
    assert ("1,800 euros" in given, "three months" in given) == (True, True)
    again = asking.say("Tell me the notice period.") + asking.say("Tell me the deposit.")
    assert ("1,800 euros" in again, "three months" in again) == (False, False)


def test_a_projects_note_is_named_by_the_path_that_its_tools_take(talk, space, tmp_path):
    space.notes.write(f"{project_of(tmp_path / 'work/atlas').notes_folder}/plan.md", "Feed the osprey.")
    assert 'note plan.md: "Feed the osprey."' in talk("one").say("When do I feed the osprey?")


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a POSIX shell.")
def test_a_failure_is_not_printed_on_stdout_when_stderr_is_closed():
    command = ["sh", "-c", '"$0" -m wellkept hook codex 2>&-', sys.executable]
    assert subprocess.run(command, input=b"garbage", capture_output=True, check=True).stdout == b""


def test_an_event_over_the_limit_is_read_to_its_end_and_refused():
    stream = io.BytesIO(json.dumps({"prompt": "word " * 4_000_000}).encode())
    with pytest.raises(LimitExceeded, match="16 MiB"):
        hook.answer(["codex"], stream, hook.HookReply())
    assert stream.read() == b""
