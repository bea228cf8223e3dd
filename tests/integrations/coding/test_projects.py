"""What a project is, and how the MCP server keeps to one."""

import asyncio
import os
import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from wellkept._api.internal import mcp_tools
from wellkept._base.projects import Project, project_of
from wellkept.tooling import Toolbox

ATLAS, STRANGER = Project("/code/atlas"), Project("/other/atlas")


def git(folder, *arguments):
    settings = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ["PATH"]}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(
        ["git", "-C", folder, *identity, *arguments], env=settings, check=True, capture_output=True
    )


def test_a_project_is_its_repository_from_any_subfolder_worktree_or_link(tmp_path):
    git(tmp_path, "init", "atlas")
    git(root := tmp_path / "atlas", "commit", "--allow-empty", "-m", "Start")
    git(root, "worktree", "add", "../feature")
    git(root, "init", "vendor/atlas")
    (tmp_path / "link").symlink_to(root)
    same = ["atlas", "atlas/deleted/folder", "feature", "feature/src", "link/src"]
    assert {project_of(tmp_path / each) for each in same} == {Project(str(root.resolve()))}
    assert project_of(root / "vendor/atlas").slug != project_of(root).slug


@pytest.fixture
def space(open_memory):
    return open_memory("memory://").user("ada")


@pytest.fixture
def call(space):
    def call(project, tool, **arguments):
        return Toolbox(mcp_tools(space, project, include=[], read_only=False)).call(tool, arguments).text

    return call


def test_two_projects_notes_and_keys_do_not_collide(call):
    for project, name in ((ATLAS, "osprey"), (STRANGER, "heron")):
        call(project, "write_note", path="plan.md", text=f"Migrate the database to {name}.")
        assert "replaces" not in call(project, "remember", text=f"The database is {name}.", key="database")
    assert call(ATLAS, "read_note", path="plan.md") == "Migrate the database to osprey."
    found = call(ATLAS, "recall", query="database")
    assert (found.count("osprey"), "heron" in found, "note plan.md" in found) == (2, False, True)
    assert "osprey" in call(ATLAS, "remember", text="The database is puffin.", key="Database")
    assert re.findall("osprey|heron|puffin", call(ATLAS, "list_memories")) == ["puffin"]
    assert re.findall("osprey|heron|puffin", call(None, "list_memories")) == ["puffin", "heron"]


def test_what_is_marked_personal_reaches_every_project(call, space):
    call(ATLAS, "remember", text="Is colour blind.", personal=True)
    call(ATLAS, "write_note", path="personal/editor.md", text="Uses Helix.")
    assert "Is colour blind." in call(STRANGER, "list_memories")
    assert "newest first" in call(STRANGER, "list_memories")
    assert "note personal/editor.md" in call(STRANGER, "recall", query="Helix")
    assert space.notes.read("editor.md") == call(STRANGER, "read_note", path="editor.md") == "Uses Helix."


def test_a_project_cannot_reach_anothers_memories_or_notes(call, space):
    id = call(ATLAS, "remember", text="The database is osprey.").split()[-1].rstrip(".")
    call(ATLAS, "write_note", path="plan.md", text="Migrate.")
    assert "nothing with that id" in call(STRANGER, "forget", id=id)
    assert call(STRANGER, "list_notes") == "There are no notes there."
    [note] = space.notes.list()
    for path in ("plan.md", note.path, f"personal/{note.path}"):
        assert "Migrate." not in call(STRANGER, "read_note", path=path)
    call(STRANGER, "delete_note", path=f"personal/{note.path.partition('/')[0]}")
    assert space.notes.list() == [note]
    assert call(ATLAS, "forget", id=id) == "Forgotten."


def test_the_list_has_the_profile_whose_items_can_be_forgotten(call, space):
    said = {"role": "user", "content": "I am allergic to peanuts. Always use pnpm in this repo."}
    space.chat("codex/one").append(said, metadata=ATLAS.metadata)
    assert "pnpm" in call(ATLAS, "list_memories")
    [(id, text)] = re.findall(r"^id (\w+) (.*)", call(STRANGER, "list_memories"), re.MULTILINE)
    assert "peanuts" in text
    assert call(STRANGER, "forget", id=id) == "Forgotten."
    assert "peanuts" not in call(ATLAS, "list_memories")


def test_a_long_list_of_memories_comes_in_pages(call, space):
    ids = [space.remember(f"Fact {number}.") for number in range(50)]
    first = call(ATLAS, "list_memories")
    rest = call(ATLAS, "list_memories", offset=int(re.search(r"offset=(\d+)", first)[1]))
    assert re.findall(r"^id (\w+)", f"{first}\n{rest}", re.MULTILINE) == ids[::-1]


def test_the_server_keeps_to_the_repository_that_it_starts_in_and_redacts(tmp_path, open_memory):
    git(tmp_path, "init")
    arguments = ["-m", "wellkept", "mcp", "--db", "store.db", "--words-only"]

    server = StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path, env=dict(os.environ))

    async def remember():
        async with Client(server) as client:
            await client.call_tool("remember", {"text": "The key is sk-" + "a1B2c3D4" * 4})

    asyncio.run(remember())
    [memory] = open_memory(tmp_path / "store.db").user("default").memories()
    assert (memory.text, memory.metadata) == ("The key is [redacted API key]", project_of(tmp_path).metadata)
