import asyncio
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import anthropic
import httpx2
import pytest
from anthropic.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from wellkept import CompositeNotes, Mount
from wellkept.integrations.anthropic import AsyncWellkeptMemoryTool, WellkeptMemoryTool

FILES = [
    f"/memories/{each}" for each in ("a.md", "b.md", "d/c.md", "d/e/f.md", "d-1.md", ".hidden", "d/.g/h")
]
FOLDERS = ["/memories", "/memories/", "/memories/d", "/memories/d/e"]
TEXTS = ["", "one", "one\n", "one\ntwo\r\nthree\n\nfour é\nfive\nsix one\n", "aaa\n", "x" * 1500, "\n"]
SHARED_WORDING = ("No replacement", "Invalid `insert_line`", "Path must start")


@pytest.fixture
def url():
    return "memory://"


def any_command(pick):
    path = pick(FILES * 4 + FOLDERS + ["/etc/motd", "/memories/a.md/beneath"])
    return pick(
        [
            {"command": "view", "path": pick(FOLDERS)},
            {"command": "view", "path": path},
            {"command": "view", "path": path, "view_range": pick([[2, 4], [0, -1], [3, 99], [4, 2], [1]])},
            *[{"command": "create", "path": pick([path, *FILES]), "file_text": pick(TEXTS)}] * 2,
            {
                "command": "str_replace",
                "path": path,
                "old_str": pick(["one", "four", "aa", ""]),
                "new_str": "1\n2",
            },
            {
                "command": "insert",
                "path": path,
                "insert_line": pick([-1, 0, 1, 7]),
                "insert_text": pick(TEXTS),
            },
            {"command": "delete", "path": path},
            {"command": "rename", "old_path": path, "new_path": pick(FILES)},
        ]
    )


def outcome(call, command):
    """Without a file system's own errors and sizes of folders, or the end of a long list of matches."""
    try:
        text = call(command)
    except ToolError as error:
        return str(error)[:300] if str(error).startswith(SHARED_WORDING) else "refused"
    return re.sub(rf"(?m)^\S+\t(?=.*/$|{command.get('path')}$)", "", text) if "levels deep" in text else text


def files_in(root):
    """It also removes empty folders, which notes do not have."""
    for folder in sorted(filter(lambda each: each.is_dir(), root.rglob("*")), reverse=True):
        if not any(folder.iterdir()):
            folder.rmdir()
    return {
        each.relative_to(root).as_posix(): each.read_bytes() for each in root.rglob("*") if each.is_file()
    }


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_it_agrees_with_the_sdks_file_based_tool_command_by_command(ada, tmp_path, kind):
    theirs, pick = BetaLocalFilesystemMemoryTool(str(tmp_path)), random.Random(kind).choice
    ours = (WellkeptMemoryTool if kind == "sync" else AsyncWellkeptMemoryTool)(ada.notes)
    call = ours.call if kind == "sync" else lambda command: asyncio.run(ours.call(command))
    succeeded = set()
    for command in (any_command(pick) for _ in range(400)):
        answer = outcome(call, command)
        assert answer == outcome(theirs.call, command), command
        notes = {each.path: ada.notes.read(each.path).encode() for each in ada.notes.list()}
        assert notes == files_in(theirs.memory_root), command
        if not answer.startswith(("refused", *SHARED_WORDING)):
            succeeded.add(command["command"])
    assert len(succeeded) == 6
    assert ours.to_dict() == theirs.to_dict()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("view", "did not run"),
        ({"command": "format", "path": "/memories"}, "'format'"),
        ({"command": "create", "path": "/memories/b.md"}, "file_text: Field required"),
        ({"command": "create", "path": "/memories/b.md", "file_text": ["x"]}, "valid string"),
        ({"command": "insert", "path": "/memories/a.md", "insert_line": True, "insert_text": "x"}, "integer"),
        ({"command": "view", "path": "/memories/a.md", "view_range": ["1", "2"]}, "integer"),
        ({"command": "view", "path": "/memories/../bo/a.md"}, "may not climb"),
        ({"command": "view", "path": "/memories-of-bo/a.md"}, "must start with /memories"),
        ({"command": "delete", "path": "/memories/."}, "root cannot be deleted"),
        (
            {"command": "insert", "path": "/memories/a.md", "insert_line": 0, "insert_text": "x" * 2**20},
            "limited",
        ),
    ],
)
def test_a_bad_command_names_its_fault_and_changes_nothing(ada, command, cause):
    ada.notes.write("a.md", "Bees")
    with pytest.raises(ToolError, match=cause):
        WellkeptMemoryTool(ada.notes).call(command)
    assert [(each.path, each.size) for each in ada.notes.list()] == [("a.md", 4)]


def test_a_composite_shows_its_empty_mounts_and_keeps_its_read_only_ones(memory, ada):
    (team := memory.shared("team").notes).write("style.md", "Be brief.")
    tool = WellkeptMemoryTool(CompositeNotes({"user/": ada.notes, "team/": Mount(team, read_only=True)}))
    listing = tool.call({"command": "view", "path": "/memories"})
    assert listing.splitlines()[2:] == [
        "9B\t/memories/team/",
        "9B\t/memories/team/style.md",
        "0B\t/memories/user/",
    ]
    assert tool.call({"command": "view", "path": "/memories/user"}).endswith("\n0B\t/memories/user")
    with pytest.raises(ToolError, match="read-only"):
        tool.call(
            {"command": "insert", "path": "/memories/team/style.md", "insert_line": 0, "insert_text": "x"}
        )
    tool.call({"command": "create", "path": "/memories/user/a.md", "file_text": "Bees"})
    assert ada.notes.read("a.md") == "Bees"
    tool.clear_all_memory()
    assert (ada.notes.list(), team.read("style.md")) == ([], "Be brief.")


def test_inserts_at_once_lose_no_line(ada):
    ada.notes.write("a.md", "")
    insert = {"command": "insert", "path": "/memories/a.md", "insert_line": 0}
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                WellkeptMemoryTool(ada.notes).call, (insert | {"insert_text": str(n)} for n in range(20))
            )
        )
    assert sorted(map(int, ada.notes.read("a.md").split())) == list(range(20))


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_the_sdks_runner_uses_it_and_what_it_writes_is_recalled(ada, kind):
    create = {"command": "create", "path": "/memories/bees.md", "file_text": "Keeps bees."}
    uses = [{"type": "tool_use", "id": f"t{n}", "name": "memory", "input": create} for n in range(2)]
    replies, sent = (
        [([each], "tool_use") for each in uses] + [([{"type": "text", "text": "OK"}], "end_turn")],
        [],
    )

    def claude(request):
        sent.append(json.loads(request.content))
        content, reason = replies.pop(0)
        reply = {"id": "m", "type": "message", "role": "assistant", "model": "scripted"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        return httpx2.Response(200, json=reply | {"content": content, "stop_reason": reason, "usage": usage})

    def runner(client, http, tool):
        messages = client(
            api_key="none", http_client=http(transport=httpx2.MockTransport(claude))
        ).beta.messages
        asked = [{"role": "user", "content": "I keep bees."}]
        return messages.tool_runner(model="scripted", max_tokens=99, messages=asked, tools=[tool(ada.notes)])

    if kind == "sync":
        runner(anthropic.Anthropic, httpx2.Client, WellkeptMemoryTool).until_done()
    else:
        asyncio.run(
            runner(anthropic.AsyncAnthropic, httpx2.AsyncClient, AsyncWellkeptMemoryTool).until_done()
        )
    results = [each["messages"][-1]["content"][0] for each in sent[1:]]
    assert [bool(each.get("is_error")) for each in results] == [False, True]
    assert [hit.path for hit in ada.recall("bees")] == ["bees.md"]


def test_a_range_may_be_json_text_and_what_is_viewed_is_encodable(ada):
    ada.notes.write("a.md", "one\ntwo \ud83d\nthree")
    shown = WellkeptMemoryTool(ada.notes).call(
        {"command": "view", "path": "/memories/a.md", "view_range": "[2, 2]"}
    )
    assert shown.splitlines()[1:] == ["     2\ttwo \ufffd"]


def test_of_several_creates_at_once_one_wins_and_the_rest_are_told(open_memory, shared_url):
    notes = open_memory(shared_url).user("ada").notes
    tool, together = WellkeptMemoryTool(notes), Barrier(4)

    def create(text):
        together.wait(30)
        with suppress(ToolError):
            return tool.call({"command": "create", "path": "/memories/a.md", "file_text": text}) and text

    with ThreadPoolExecutor(4) as pool:
        assert [*filter(None, pool.map(create, "abcd"))] == [notes.read("a.md")]


def test_it_saves_nothing_from_a_private_chat(ada):
    tool = WellkeptMemoryTool(ada.notes)
    create = {"command": "create", "path": "/memories/gift.md", "file_text": "A telescope."}
    call = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "a", "name": "memory", "input": create}],
    }
    ada.chat("secret", private=True).append([{"role": "user", "content": "Note the gift."}, call])
    with pytest.raises(ToolError, match="This chat is private"):
        tool.call(create)
    assert "gift" not in tool.call({"command": "view", "path": "/memories"})
