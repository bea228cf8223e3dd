import json
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.cli.running import lines, wellkept  # noqa: F401
from wellkept import Memory, Space

THEIRS = {"type": "command", "command": "lint --fix"}
SERVERS = {"mcpServers": {"tickets": {"command": "tickets", "env": {"TOKEN": "hunter-22"}}}}
CODEX = '# Mine.\nmodel = "big"  # The best.\n\n[mcp_servers.tickets]\ncommand = "tickets"\n\n[tui]\ntheme = "é"\n'
SETTINGS = {
    "claude-code": {
        ".claude/settings.json": {"theme": "é", "hooks": {"Stop": [{"hooks": [THEIRS]}]}},
        ".claude.json": SERVERS,
    },
    "codex": {
        ".codex/hooks.json": {"hooks": {"PreToolUse": [{"hooks": [THEIRS]}]}},
        ".codex/config.toml": CODEX,
    },
    "gemini": {".gemini/settings.json": {"ui": {"theme": "é"}} | SERVERS},
    "cursor": {
        ".cursor/hooks.json": {"version": 1, "hooks": {"stop": [THEIRS]}},
        ".cursor/mcp.json": SERVERS,
    },
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def connect(wellkept):  # noqa: F811
    return lambda *arguments, **options: wellkept("connect", *arguments, **options)


def write(home, files):
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        text = (
            content if isinstance(content, str) else json.dumps(content, indent=4, ensure_ascii=False) + "\n"
        )
        (home / name).write_text(text, "utf-8")


def files_in(home):
    return {path: path.read_text("utf-8") for path in home.rglob("*") if path.is_file()}


@pytest.mark.parametrize("agent", SETTINGS)
def test_connecting_can_be_previewed_repeated_and_undone_to_the_byte(connect, home, agent):
    write(home, SETTINGS[agent])
    before = files_in(home)
    preview = connect(agent, "--dry-run").stdout
    assert files_in(home) == before
    shown = connect(agent).stdout
    assert shown == preview.replace("Would change", "Changed")
    assert "hunter-22" not in shown
    connected = files_in(home)
    assert f"wellkept hook {agent}" in str(connected)
    assert all(str(path) in shown and connected[path] != before[path] for path in before)
    assert connect(agent).stdout == "The settings need no change.\n"
    assert files_in(home) == connected
    connect(agent, "--undo")
    assert files_in(home) == before


def test_the_command_line_never_exits_with_2_for_a_hook(wellkept):  # noqa: F811
    assert "--bogus" in wellkept("hook", "codex", "--bogus", input="{}").stderr
    event = {"hook_event_name": "beforeSubmitPrompt", "conversation_id": "one", "prompt": "Feed the osprey."}
    assert json.loads(wellkept("hook", "cursor", input=json.dumps(event)).stdout) == {"continue": True}


def test_connecting_to_another_store_replaces_the_first(connect, home, tmp_path):
    connect("codex")
    connect("codex", "--db", "second.db", "--user", "ada")
    [group] = json.loads((home / ".codex/hooks.json").read_text())["hooks"]["Stop"]
    server = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["wellkept"]
    options = ["--db", str(tmp_path / "second.db"), "--user", "ada", "--words-only"]
    assert shlex.split(group["hooks"][0]["command"])[-5:] == server["args"][-5:] == options


def test_the_hook_that_it_writes_runs_in_a_shell_and_imports_nothing_from_the_repository(
    connect,
    wellkept,  # noqa: F811
    home,
    tmp_path,
):
    connect("gemini", "--db", db := "it's a $store.db")
    [group] = json.loads((home / ".gemini/settings.json").read_text())["hooks"]["BeforeAgent"]
    write(tmp_path, {"repository/json.py": "raise SystemExit(2)"})
    event = {"hook_event_name": "BeforeAgent", "session_id": "one", "prompt": "Feed the osprey."}
    command, folder = group["hooks"][0]["command"], tmp_path / "repository"
    subprocess.run(command, shell=True, cwd=folder, input=json.dumps(event), text=True, check=True)
    assert wellkept.texts("recall", "osprey", "--db", db) == ["Feed the osprey."]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({".claude.json": "{ // Mine.\n}"}, "cannot be parsed"),
        ({".claude.json": "[]"}, "does not hold an object"),
        ({".claude/settings.json": {"hooks": {"Stop": "lint"}}}, "not a list"),
        ({".claude.json": {"mcpServers": {"wellkept": {"command": "mine"}}}}, "did not add"),
    ],
)
def test_settings_that_cannot_be_kept_whole_are_refused_and_no_file_changes(connect, home, files, cause):
    write(home, files)
    before = files_in(home)
    assert cause in connect("claude-code", code=2).stderr
    assert files_in(home) == before


def test_a_stores_password_is_not_written_into_the_settings(connect, home):
    refusal = connect(
        "cursor", "--dry-run", "--db", "postgresql://ada:hunter-22@127.0.0.1:1/db", code=2
    ).stderr
    assert "--config" in refusal
    assert "hunter-22" not in refusal


def test_a_linked_file_stays_a_link_with_its_permissions_in_the_folder_that_the_agent_uses(
    connect, home, monkeypatch
):
    write(home, {"dotfiles/claude.json": {}, "moved/.claude.json": {}})
    (real := home / "dotfiles/claude.json").chmod(0o640)
    (link := home / "moved/settings.json").symlink_to(real)
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "moved"))
    connect("claude-code")
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert "SessionStart" in real.read_text()
    assert "wellkept" in (home / "moved/.claude.json").read_text()


@pytest.mark.parametrize("name", [".codex/hooks.json", ".codex/config.toml"])
@pytest.mark.parametrize("style", ["\ufeff{}\n", "{}", "{}\n\n"])
def test_undoing_restores_a_byte_order_mark_and_the_end_of_a_file(connect, home, name, style):
    text = 'model = "big"' if name.endswith("toml") else json.dumps({"theme": "dark"}, indent=2)
    write(home, {name: style.format(text)})
    connect("codex")
    connect("codex", "--undo")
    assert (home / name).read_text("utf-8") == style.format(text)


def test_if_one_file_cannot_be_written_no_file_changes(connect, home):
    write(home, {".claude/settings.json": {"theme": "dark"}, "not-a-folder": ""})
    (home / ".claude.json").symlink_to(home / "not-a-folder/claude.json")
    before = files_in(home)
    assert "Nothing was changed" in connect("claude-code", code=2).stderr
    assert files_in(home) == before


def test_past_conversations_are_imported_only_if_wanted_once_and_redacted(connect, wellkept, home):  # noqa: F811
    message = {"role": "user", "content": "The osprey key is sk-" + "a1B2c3D4" * 4}
    line = {"type": "user", "uuid": "u", "parentUuid": None, "sessionId": "one", "cwd": str(Path.cwd())}
    folder = ".claude/projects/atlas"
    write(
        home, {f"{folder}/one.jsonl": lines(line | {"message": message}), f"{folder}/bad.jsonl": "{]\n{]\n"}
    )
    assert "Nothing was imported" in connect("claude-code").stderr
    assert wellkept.texts("recall", "osprey") == []
    assert "Skipped a transcript" in connect("claude-code", input="y\n").stderr
    connect("claude-code", "--yes")
    assert wellkept.texts("recall", "osprey") == ["The osprey key is [redacted API key]"]


@pytest.mark.parametrize("delete", [lambda space: space.chat("claude-code/one").clear(), Space.erase])
def test_a_deleted_conversation_comes_back_only_if_its_file_is_named(connect, wellkept, home, delete):  # noqa: F811
    def transcript(session, text, year):
        line = {"type": "user", "uuid": "u", "parentUuid": None, "sessionId": session, "cwd": str(Path.cwd())}
        said = {"message": {"role": "user", "content": text}, "timestamp": f"{year}-01-01T00:00:00Z"}
        write(home, {f".claude/projects/atlas/{session}.jsonl": lines(line | said)})

    ours = ("--db", "mine.db", "--user", "ada")
    transcript("one", "The osprey nests here.", 2020)
    connect("claude-code", "--yes", *ours)
    with Memory("mine.db", embedder=None) as memory:
        assert delete(memory.user("ada")).messages == 1
    transcript("two", "The osprey has left.", 2999)
    for _ in range(2):
        assert "cleared or erased: 1." in connect("claude-code", "--yes", *ours).stderr
        assert wellkept.texts("recall", "osprey", *ours) == ["The osprey has left."]
    wellkept("import", str(home / ".claude/projects/atlas/one.jsonl"), *ours)
    assert len(wellkept.texts("recall", "osprey", *ours)) == 2
