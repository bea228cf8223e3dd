"""`wellkept hook AGENT`: answers one event of a coding agent, which comes as JSON on standard input.

The agent waits for this process before every prompt, and takes exit code 2 as an order to block the prompt. So the
process always ends soon and with code 0, and prints only the JSON that the agent expects. A failure is one line on
standard error. It parses its own arguments, because click is slow to import and exits with 2.
"""

import gc
import json
import mmap
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from getopt import GetoptError, gnu_getopt
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NoReturn, TextIO

from wellkept._base.errors import InvalidInput, LimitExceeded, SecretRefused, WellkeptError
from wellkept._base.patterns import lazy_regex
from wellkept._base.projects import project_of
from wellkept._base.values import MIB, JSONObject, digest
from wellkept.integrations.coding.agents import AGENTS, CURSOR, GEMINI, CodingAgent

if TYPE_CHECKING:
    from wellkept._api.agent_sessions import AgentSession

DEADLINE_SECONDS = 5.0
_CATCH_UP_SECONDS = 0.5
_MAX_EVENT_BYTES = 16 * MIB
"""One step of reading a much larger event could outlast the deadline, since the timer cannot interrupt it."""
_VALUE_OPTIONS = ("db", "config", "tenant", "user")
_SUMMARY_BYTES = 8000
_NO_REPLY = "[no response text]"
_NOTICE = lazy_regex(r"<(local-command-\w+|bash-std(out|err)|task-notification|teammate-message)[ >]")
_ADDED = lazy_regex(
    r"<(hook_context|session_context|system-reminder|ide_opened_file|ide_selection)>"
    r"(?:[^<]++|<(?!/?\1>))*+</\1>"
)


def main(arguments: Sequence[str]) -> NoReturn:
    """Runs the hook in a process that does nothing else, and ends that process without Python's slow clean-up."""
    try:
        gc.disable()  # The process is too short to need it, and imports are quicker without it.
        # A prompt must not wait for a download. `connect` fetches the model.
        os.environ["HF_HUB_OFFLINE"] = "1"
        if sys.stderr is None:  # It was closed, and print would then use standard output.
            sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115 - it is open until the process ends.
        # From here on, whatever a library prints goes to standard error.
        stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        run(arguments, stdout)
    finally:
        os._exit(0)


def run(arguments: Sequence[str], stdout: TextIO) -> None:
    """Answers the event on standard input. If that takes too long, it prints the reply so far and ends the process."""
    reply, printing = HookReply(), threading.Lock()

    def finish(problem: str = "") -> None:
        if problem:
            line = f"wellkept's hook: {' '.join(problem.split())}"
            reply.fields |= {"systemMessage": line} if reply.tells_the_user else {}
            with suppress(OSError):
                print(line, file=sys.stderr, flush=True)
        if reply.fields:
            print(json.dumps(reply.fields), file=stdout, flush=True)

    def give_up() -> None:
        if printing.acquire(blocking=False):
            try:
                finish(
                    f"It gave up after {DEADLINE_SECONDS:g} seconds. To test the store, run: wellkept health"
                )
            finally:
                os._exit(0)  # This is safe, because a write to the store is all or nothing.

    problem, timer = "", threading.Timer(DEADLINE_SECONDS, give_up)
    timer.start()
    try:
        answer(arguments, sys.stdin.buffer, reply)
    except WellkeptError as error:
        problem = str(error)
    except BaseException as error:  # noqa: BLE001 - nothing may reach the agent. The message could quote the prompt.
        problem = f"It failed with {type(error).__name__}. To test the store, run: wellkept check"
    printing.acquire()
    timer.cancel()
    finish(problem)


class HookReply:
    """The reply so far. It is filled in step by step, so that it is valid whenever the hook has to stop."""

    def __init__(self) -> None:
        self.fields: JSONObject = {}
        self.tells_the_user = False
        """Whether a failure is shown to the user as well. After exit code 0, agents hide standard error."""


def answer(arguments: Sequence[str], stream: BinaryIO, reply: HookReply) -> None:
    """Reads one event from the stream, keeps what it says, and fills in the reply."""
    event = _read_event(stream)  # First, so that the agent never writes to a closed pipe.
    agent, options = _parsed(arguments)
    name = _text(event, "hook_event_name")
    kind = agent.events.get(name)
    if kind is None or event.get("agent_id"):  # A subagent's prompts are not the person's.
        return
    if kind == "compaction" and event.get("trigger") == "auto":
        return  # Gemini CLI sends this before every request, whether or not it then compacts.
    if agent is CURSOR and kind == "prompt":
        reply.fields = {"continue": True}
    reply.tells_the_user = kind == "start" and agent is not CURSOR
    session_id = _text(event, "conversation_id") or _text(event, "session_id")
    if not session_id:
        raise InvalidInput("The event names no session, so nothing was kept.")

    from wellkept._api.agent_sessions import AgentSession, open_space

    with open_space(
        config_path=options.get("config"),
        db=options.get("db"),
        tenant=options.get("tenant"),
        user=options.get("user", "default"),
        words_only="words-only" in options,
    ) as space:
        session = AgentSession(space, project_of(_folder(event)), agent.name, session_id)
        if text := _handle(agent, event, session):
            context = {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}
            reply.fields = {"additional_context": text} if agent is CURSOR else context


def _handle(agent: CodingAgent, event: JSONObject, session: "AgentSession") -> str:
    """Does what the event asks for. Returns the text to give to the model."""
    kind = agent.events[event["hook_event_name"]]
    if kind == "reply":
        if (text := _text(event, agent.reply_field)) != _NO_REPLY:
            session.keep("assistant", text)
        session.catch_up(_CATCH_UP_SECONDS)
        return ""
    summary = _newest_summary(_text(event, "transcript_path")) if agent is GEMINI else ""
    if (
        kind == "compaction"
        or event.get("source") in agent.fresh_starts
        or summary not in ("", session.last_summary())
    ):
        session.compacted(summary)
    if kind == "start":
        return session.opening()
    if kind == "compaction" or not (prompt := _typed(_text(event, "prompt"))):
        return ""
    with suppress(SecretRefused):
        session.keep("user", prompt)
    return "" if agent is CURSOR else session.recalled(prompt)  # Cursor takes no text here.


def _typed(prompt: str) -> str:
    """What the person wrote, without the notices, files and other hooks' text that an agent sends as a prompt."""
    typed = _ADDED.sub("", prompt).partition("--- Content from referenced files ---")[0].strip()
    return "" if _NOTICE.match(typed) else typed


def _newest_summary(transcript: str) -> str:
    """A fingerprint of the last summary in Gemini CLI's transcript, or "". No event tells of its own compactions."""
    if not os.path.isfile(transcript):  # noqa: PTH113 - unlike Path.is_file, it never raises.
        return ""
    with (
        suppress(OSError, ValueError),
        Path(transcript).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if (start := data.rfind(b"<state_snapshot>")) >= 0:
            return digest(data[start : start + _SUMMARY_BYTES].partition(b"</state_snapshot>")[0].hex())
    return ""


def _parsed(arguments: Sequence[str]) -> tuple[CodingAgent, dict[str, str]]:
    """The agent, and the options that were given on the command line or else by their variables."""
    try:
        flags, names = gnu_getopt(
            list(arguments), "", [*(f"{o}=" for o in _VALUE_OPTIONS), "words-only", "json"]
        )
    except GetoptError as error:
        raise InvalidInput(f"{error}. See: wellkept hook --help") from None
    if len(names) != 1 or names[0] not in AGENTS:
        raise InvalidInput(f"Name one agent: {', '.join(AGENTS)}.")
    variables = {name: f"WELLKEPT_{name.upper()}" for name in _VALUE_OPTIONS}
    options = {name: os.environ[variable] for name, variable in variables.items() if variable in os.environ}
    if os.environ.get("WELLKEPT_WORDS_ONLY", "").lower() in ("1", "true", "t", "yes", "y", "on"):
        options["words-only"] = ""
    return AGENTS[names[0]], options | {flag.removeprefix("--"): value for flag, value in flags}


def _read_event(stream: BinaryIO) -> JSONObject:
    data = stream.read(_MAX_EVENT_BYTES + 1)
    if len(data) > _MAX_EVENT_BYTES:
        while stream.read(MIB):  # Otherwise the agent would write to a closed pipe.
            pass
        raise LimitExceeded(
            f"The event is over the limit of {_MAX_EVENT_BYTES // MIB} MiB, so nothing was kept."
        )
    with suppress(ValueError, RecursionError):
        if isinstance(event := json.loads(data.decode("utf-8-sig", "replace"), strict=False), dict):
            return event
    raise InvalidInput("Standard input must be the agent's event, as one JSON object.")


def _text(event: JSONObject, field: str) -> str:
    """A field's text, with any lone surrogate replaced, since an agent could not read it back. Otherwise ""."""
    value = event.get(field)
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _folder(event: JSONObject) -> str:
    roots = event.get("workspace_roots")
    first = roots[0] if isinstance(roots, list) and roots and isinstance(roots[0], str) else ""
    return first or _text(event, "cwd") or "."
