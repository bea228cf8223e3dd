"""The internal API: all that the outer layers may use beyond the public API.

The outer layers are `cli`, `server`, `importers`, `integrations` and `agent`. They import only `wellkept`, this
module, `_base` and the public packages, and they read no private attribute of a handle. `lint-imports` and ruff's
SLF001 check both rules.

Everything here takes public handles and gives plain values. Nothing hands out a store, a snapshot, a transaction
or a row. If an outer layer needs those, write the logic in `_api` or below, and list one name for it here.

These names are not promised to users, and may change in any release. Every command imports this module, so it must
not load NumPy, a driver or a framework.
"""

from collections.abc import Callable
from typing import Any

from wellkept._api import listings
from wellkept._api.budgets import context_beside_tools, tools_tokens
from wellkept._api.chat import Chat
from wellkept._api.checkpoints import Checkpoints, LoadedCheckpoint
from wellkept._api.config import POLICY_TYPES, Config, read_config
from wellkept._api.context_options import CONTEXT_OPTIONS, PromptOptions
from wellkept._api.hosting import (
    KeyStore,
    Receipt,
    RequestInProgress,
    check_readable,
    index_pending,
    is_local,
    is_shared,
    open_existing,
    parse_namespaces,
)
from wellkept._api.imports import (
    INSERTED,
    ImportedDocument,
    ImportLog,
    MarkedLine,
    import_document,
    import_memory,
    was_deleted,
)
from wellkept._api.inspecting import PromptSettings, default_policy, read_profile, used_prompt_settings
from wellkept._api.items import Change, Items
from wellkept._api.memory import Tenant
from wellkept._api.mirror import awaitable, in_thread, unwrapped
from wellkept._api.model_calls import CHAT_COMPLETIONS, ModelCall
from wellkept._api.mounts import AnyNotes, CompositeNotes, as_composite
from wellkept._api.notes import Notes
from wellkept._api.openai_client import HostedModel, explained
from wellkept._api.openai_client import connect as connect_openai
from wellkept._api.pauses import INTERRUPTED, Pause, Position, TurnProgress
from wellkept._api.private_calls import called_from, refuse_if_private
from wellkept._api.project_tools import mcp_tools
from wellkept._api.replies import chat_message, first_choice, joined_chunks
from wellkept._api.sessions import as_id, throwaway_chat
from wellkept._api.space import Space
from wellkept._archive.copying import Copied, OnProgress, back_up, copy_store
from wellkept._archive.format import HEADER as EXPORT_HEADER
from wellkept._archive.format import is_export
from wellkept._base.values import JSONObject
from wellkept._engine.entry import KINDS, SEARCHABLE
from wellkept._engine.retention import checked_retention
from wellkept._engine.rows import batched
from wellkept._memory import paths as note_paths
from wellkept._memory.checkpoints import Blob, Checkpoint, CheckpointId, Packer, Write
from wellkept._memory.document_formats import OnPage
from wellkept._memory.document_formats import format_of as document_format
from wellkept._memory.items import Item
from wellkept._memory.items import Namespace as ItemNamespace
from wellkept._memory.note_tree import MAX_NOTE_BYTES, checked_note
from wellkept._memory.note_tree import rewrite as rewrite_note
from wellkept._memory.policies import Policy
from wellkept._memory.record_types import storage_scope
from wellkept._memory.summary import Health
from wellkept._memory.view import ChatSummary, describe_summary
from wellkept._messages.message import Format, Media, Message, Part, Text, ToolCall, encodable, words_in
from wellkept._messages.providers.base import ROLES
from wellkept._messages.reading import accept as accept_message
from wellkept._messages.reading import is_item, read_content
from wellkept._messages.reading import read as read_message
from wellkept._messages.rendering import repaired
from wellkept._messages.tokens import CLIP_MARK
from wellkept._models import Blocking, Mailbox, OnText, Waiter, detached, within
from wellkept._prompt.quoting import recalled_block
from wellkept._runtime.messages import Imported
from wellkept.tooling import Tool, Toolbox

# fmt: off
__all__ = [  # noqa: RUF022 - grouped by subject.
    # The types and limits of the public API's arguments, for a layer that parses or forwards them.
    "AnyNotes", "Format", "Health", "KINDS", "MAX_NOTE_BYTES", "Policy",
    "PromptOptions", "SEARCHABLE", "Tenant", "as_id", "checked_retention", "storage_scope",
    # Taking either a sync or an async handle, and calling it from an event loop.
    "awaitable", "in_thread", "unwrapped",
    # One model of a message, whichever provider's format it came in.
    "CLIP_MARK", "Media", "Message", "Part", "ROLES", "Text", "ToolCall",
    "accept_message", "encodable", "is_item", "read_content", "read_message", "repaired", "words_in",
    # Chats and notes.
    "count_tokens", "pop_message", "recalled_block", "throwaway_chat",
    "as_composite", "create_note", "note_paths", "refuse_private_note", "rewrite_note",
    # The agent: where its turn stands, and calling a model or a tool with or without an event loop.
    "INTERRUPTED", "Pause", "Position", "TurnProgress", "context_beside_tools", "tools_tokens",
    "Blocking", "Mailbox", "OnText", "Waiter", "bind_call", "called_from", "detached", "within",
    # The proxy's request with memory, and reading a reply of Chat Completions.
    "CHAT_COMPLETIONS", "ModelCall", "chat_message", "first_choice", "joined_chunks",
    # Importers: what was imported before, and telling wellkept's own export from other files.
    "EXPORT_HEADER", "INSERTED", "ImportLog", "Imported", "MarkedLine", "import_memory", "is_export",
    "ImportedDocument", "OnPage", "document_format", "import_document", "was_deleted",
    # Frameworks' state: key-value items, and checkpoints.
    "Change", "Item", "ItemNamespace", "Items",
    "Blob", "Checkpoint", "CheckpointId", "Checkpoints", "LoadedCheckpoint", "Packer", "Write",
    # The configuration file, and the servers that it names.
    "Config", "HostedModel", "POLICY_TYPES", "connect_openai", "default_budget", "explained", "read_config",
    "stored_summary",
    # The inspector: what a preview and a profile screen start from.
    "PromptSettings", "default_policy", "read_profile", "used_prompt_settings",
    # Coding agents: their MCP server. Their hook imports `agent_sessions` itself, to load less.
    "mcp_tools",
    # The command and the service: whole stores.
    "Copied", "OnProgress", "back_up", "batched", "copy_store",
    "KeyStore", "Receipt", "RequestInProgress", "check_readable", "index_pending", "is_local", "is_shared", "listings",
    "open_existing", "parse_namespaces", "CONTEXT_OPTIONS",
]
# fmt: on


def count_tokens(chat: Chat, text: str) -> int:
    """Counts with the counter that the chat's prompts are measured by."""
    return chat._core.count_tokens(text)


def default_budget(handle: Space | Chat) -> int | None:
    """The budget that the handle's `Memory` was given, if any."""
    return handle._core.options.budget


def stored_summary(chat: Chat) -> ChatSummary | None:
    """The chat's summary. Unlike `Chat.summary`, it never stores the handle's policy."""
    return describe_summary(chat._log, chat._space_store.read())


def pop_message(chat: Chat) -> JSONObject | None:
    """Forgets the chat's newest message and returns it, or None if the chat is empty."""
    return chat._writer.pop()


def create_note(notes: CompositeNotes, path: str, text: str) -> bool:
    """Writes a note only if nothing is at this cleaned path, and says whether it did."""
    return notes._create(path, checked_note(text, "write", path))


def refuse_private_note(notes: CompositeNotes, arguments: JSONObject) -> None:
    """Raises if the model's call that writes to these notes may come from a private chat of one of their spaces."""
    for route in notes._routes:
        if isinstance(route.tree, Notes):
            refuse_if_private(route.tree._space_store, None, arguments)


def bind_call(tools: Toolbox, call: ToolCall) -> tuple[Tool, Callable[[], Any]]:
    """The tool that a model called, and a function that runs it. Raises if the name or the arguments are wrong."""
    return tools._bind(call.name, call.arguments)
