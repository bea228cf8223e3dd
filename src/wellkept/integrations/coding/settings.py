"""Adds wellkept's hooks and MCP server to a coding agent's settings, or takes them out, and keeps all the rest."""

import codecs
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept.integrations.coding.agents import CLAUDE_CODE, CODEX, CURSOR, CodingAgent
from wellkept.integrations.coding.hook import DEADLINE_SECONDS

SERVER_NAME = "wellkept"
_TIMEOUT_SECONDS = int(3 * DEADLINE_SECONDS)

Table = MutableMapping[str, Any]


@immutable
class SettingChange:
    """One setting that is added to a file or removed from it."""

    file: str
    action: str
    """`add` or `remove`."""
    setting: str
    command: str


class SettingsFile:
    """A JSON or TOML file of settings. `data` is changed in memory, and `save_settings` writes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.changes: list[SettingChange] = []
        try:
            data = path.read_bytes() if path.exists() else b""
            self._encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
            self._text = data.decode(self._encoding)
            self.data: Table = (
                tomlkit.parse(self._text) if self._is_toml else json.loads(self._text.strip() or "{}")
            )
        except (ValueError, RecursionError) as error:
            hint = "" if self._is_toml else " Comments would be lost, so take out any that it has."
            raise self.refusal(f"cannot be parsed ({error}).{hint}") from None
        if not isinstance(self.data, dict):
            raise self.refusal("does not hold an object of settings.")

    @property
    def _is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    def refusal(self, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.path} {problem} Nothing was changed. Correct it, and run this again.")

    @contextmanager
    def section(self, parent: Table, name: str, kind: type) -> Iterator[Any]:
        """A table or a list to change. It is created if it gains something, and removed if it loses everything."""
        value = parent.get(name)
        if value is not None and not isinstance(value, kind):
            raise self.refusal(f"has a {name!r} that is not {'a list' if kind is list else 'a table'}.")
        had_any = bool(value)
        value = kind() if value is None else value
        yield value
        if value and parent.get(name) is None:
            parent[name] = value
        elif had_any and not value:
            del parent[name]

    def record(self, action: str, setting: str, command: str) -> None:
        self.changes.append(SettingChange(str(self.path), action, setting, command))

    def encoded(self) -> bytes:
        """The changed file, with the byte order mark, indentation, line breaks and ending that it had."""
        if self._is_toml:
            text = tomlkit.dumps(self.data)
        else:
            indent = re.search(r"^[ \t]+", self._text, re.MULTILINE)
            text = json.dumps(self.data, indent=indent[0] if indent else 2, ensure_ascii=False)
            text = text.replace("\n", "\r\n") if "\r\n" in self._text else text
        ending = self._text[len(self._text.rstrip()) :] if self._text.strip() else "\n"
        # A lone surrogate becomes its JSON escape.
        return (text.rstrip() + ending).encode(self._encoding, errors="backslashreplace")


def save_settings(files: Sequence[SettingsFile]) -> None:
    """Replaces the files once all their drafts are written. Each keeps its permissions, and a link stays a link."""
    with ExitStack() as stack:
        drafts = {}
        for file in files:
            target = file.path.resolve()
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                folder = stack.enter_context(tempfile.TemporaryDirectory(dir=target.parent))
                drafts[target] = Path(folder, target.name)
                _write_draft(drafts[target], file.encoded(), like=target)
            except OSError as error:
                raise file.refusal(f"cannot be written: {error.strerror}.") from None
        for target, draft in drafts.items():
            draft.replace(target)


def _write_draft(draft: Path, data: bytes, *, like: Path) -> None:
    draft.touch(0o600)
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if like.exists():
        shutil.copymode(like, draft)


def changed_settings(agent: CodingAgent, options: Sequence[str] | None) -> list[SettingsFile]:
    """The agent's files that must change, with the changes made in memory only.

    Args:
        agent: Whose settings to read.
        options: The options for the hook and the MCP server, such as `--db`. With None, both are removed.
    """
    hooks_path = agent.folder / agent.hooks_file
    files = {path: SettingsFile(path) for path in dict.fromkeys([hooks_path, agent.servers_file])}
    _set_hooks(files[hooks_path], agent, options)
    _set_server(files[agent.servers_file], agent, options)
    return [file for file in files.values() if file.changes]


def _program() -> list[str]:
    """This installation, whatever the agent's PATH. Without -P, Python would import from the agent's repository."""
    return [sys.executable, "-P", "-m", "wellkept"]


def _shell_line(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _set_hooks(file: SettingsFile, agent: CodingAgent, options: Sequence[str] | None) -> None:
    command = None if options is None else _shell_line([*_program(), "hook", agent.name, *options])
    with file.section(file.data, "hooks", dict) as hooks:
        for event in agent.events:
            with file.section(hooks, event, list) as entries:
                old = _commands(entries, agent)
                if old == ([command] if command else []):
                    continue
                entries[:] = _without_ours(entries, agent)
                for each in old:
                    file.record("remove", f"hooks.{event}", each)
                if command:
                    entries.append(_entry(agent, event, command))
                    file.record("add", f"hooks.{event}", command)
    if agent is CURSOR and file.changes:  # Cursor requires both keys.
        file.data.setdefault("version", 1)
        file.data.setdefault("hooks", {})


def _entry(agent: CodingAgent, event: str, command: str) -> Table:
    """Cursor lists an event's handlers. The others list groups, each of which has its handlers under "hooks"."""
    if agent is CURSOR:
        return {"command": command}
    handler = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS * agent.timeout_unit}
    # Gemini CLI announces an automatic compaction before every request, whether or not one follows.
    return ({"matcher": "manual"} if agent.events[event] == "compaction" else {}) | {"hooks": [handler]}


def _is_ours(handler: object, agent: CodingAgent) -> bool:
    command = handler.get("command") if isinstance(handler, dict) else None
    return bool(re.search(rf"(?<![\w-])wellkept(\.exe)?['\"]? hook {agent.name}(?!\S)", str(command)))


def _handlers(entry: Any) -> list[Any]:
    return entry["hooks"] if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) else [entry]


def _commands(entries: list[Any], agent: CodingAgent) -> list[str]:
    return [str(each["command"]) for entry in entries for each in _handlers(entry) if _is_ours(each, agent)]


def _without_ours(entries: list[Any], agent: CodingAgent) -> Iterator[Any]:
    for entry in entries:
        others = [each for each in _handlers(entry) if not _is_ours(each, agent)]
        if others == _handlers(entry):
            yield entry
        elif others:
            yield entry | {"hooks": others}


def _set_server(file: SettingsFile, agent: CodingAgent, options: Sequence[str] | None) -> None:
    # Cursor does not start a server in the project's folder, but it fills in this variable.
    folder = "${workspaceFolder}" if agent is CURSOR else "."
    new = None if options is None else [*_program(), "mcp", "--project", folder, *options]
    section = "mcp_servers" if agent is CODEX else "mcpServers"
    setting = f"{section}.{SERVER_NAME}"
    with file.section(file.data, section, dict) as servers:
        old = _server_command(servers.get(SERVER_NAME))
        if SERVER_NAME in servers and old is None and new:
            raise file.refusal(
                f"has an MCP server named {SERVER_NAME} that this command did not add. Rename it."
            )
        if old == new:
            return
        if old:
            file.record("remove", setting, _shell_line(old))
        if new is None:
            del servers[SERVER_NAME]
            return
        launch = {"command": new[0], "args": new[1:]}
        if old:
            servers[SERVER_NAME].update(launch)  # The user's own additions, such as "env", stay.
        else:
            servers[SERVER_NAME] = ({"type": "stdio"} if agent is CLAUDE_CODE else {}) | launch
        file.record("add", setting, _shell_line(new))


def _server_command(server: object) -> list[str] | None:
    """The command of a server's entry, if it is one that `connect` wrote."""
    if not (isinstance(server, dict) and isinstance(server.get("args"), list)):
        return None
    words = [str(each) for each in (server.get("command"), *server["args"])]
    return words if words[1:6] == [*_program()[1:], "mcp", "--project"] else None
