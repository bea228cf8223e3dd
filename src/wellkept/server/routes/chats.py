"""Routes for chats and their prompts."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Response

from wellkept import ChatInfo, ChatSummary, Context, Entry, Explanation, NotFound, Removed
from wellkept._api.internal import (
    Health,
    PromptSettings,
    checked_retention,
    default_budget,
    default_policy,
    listings,
    stored_summary,
    used_prompt_settings,
)
from wellkept._base.values import JSONObject, ticks
from wellkept.server import bodies
from wellkept.server.access import Caller, IdempotencyKey, Once, Readable, Writable
from wellkept.server.replies import Page, Paged, reply

router = APIRouter(tags=["chats"])


@dataclass(frozen=True, slots=True)
class Appended:
    ids: list[str]


@dataclass(frozen=True, slots=True)
class Summarised:
    summary: ChatSummary | None
    health: Health


@dataclass(frozen=True, slots=True)
class KnownSettings:
    used: list[PromptSettings]
    default_policy: JSONObject | None
    default_budget: int | None


@router.get("/chats", response_model=Page[ChatInfo])
def list_chats(space: Readable, page: Paged, newest_first: bool = False) -> Response:
    """Lists chats in a fixed order. `newest_first` sorts by the last change, and has to read every chat."""
    if newest_first:
        return page.sorted(space.chats(), _by_recency)
    return page.stored(listings.chats(space), lambda chat: chat.id)


def _by_recency(chat: ChatInfo) -> str:
    return f"{2**63 - ticks(chat.updated_at):020} {chat.id}"


@router.get("/messages", response_model=Page[Entry])
def list_messages(
    space: Readable,
    chat: str,
    page: Paged,
    newest_first: bool = False,
    after: Annotated[int | None, Query(ge=1, le=2**53)] = None,
) -> Response:
    """A chat's messages. `after` is a `position` to start after, in the list's own direction."""
    handle = space.chat(chat)
    return page.entries(
        lambda mark, limit: handle.entries(
            after=after if mark is None else mark, limit=limit, newest_first=newest_first
        )
    )


@router.post("/messages", response_model=Appended, status_code=201)
def append_messages(
    space: Writable, chat: str, body: bodies.Append, idempotency_key: IdempotencyKey = None
) -> Response:
    """Stores all the messages or none. They are durable once the reply is sent."""
    handle = space.chat(
        chat, policy=body.chosen_policy(), retention=checked_retention(body.retention), private=body.private
    )
    ids = handle.append(body.messages, at=body.at, metadata=body.metadata, idempotency_key=idempotency_key)
    return reply(Appended(ids), 201)


@router.post("/context", response_model=Context)
def pack_context(caller: Caller, space: Readable, chat: str, body: bodies.AskContext) -> Response:
    """A valid prompt within a budget. For a key that may not write here, it is always a preview."""
    handle = space.chat(chat, policy=body.chosen_policy(), private=body.private)
    return reply(handle.context(**body.options(caller, space)))


@router.post("/context/explain", response_model=Explanation)
def explain_context(caller: Caller, space: Readable, chat: str, body: bodies.Explain) -> Response:
    """Whether the prompt holds something, and if it does not, why. It writes nothing, and may read the whole space."""
    handle = space.chat(chat, policy=body.chosen_policy(), private=body.private)
    return reply(handle.explain(**body.options(caller, space)))


@router.get("/context/settings", response_model=KnownSettings)
def get_context_settings(space: Readable, chat: str) -> Response:
    """The settings of the chat's real prompts, the last to come into use first, and the service's own defaults.

    If `default_budget` is null, every request must give a budget.
    """
    used = used_prompt_settings(space.chat(chat))
    return reply(KnownSettings(used, default_policy(space), default_budget(space)))


@router.get("/chat", response_model=ChatInfo)
def get_chat(space: Readable, chat: str) -> Response:
    if info := next((each for each in space.chats() if each.id == chat), None):
        return reply(info)
    raise NotFound("This space has no chat with that id.")


@router.get("/chat/summary", response_model=Summarised)
def get_summary(space: Readable, chat: str) -> Response:
    handle = space.chat(chat)
    return reply(Summarised(stored_summary(handle), handle.health()))


@router.post("/chat/end", response_model=Removed)
def end_session(space: Writable, chat: str, once: Once) -> Response:
    """Deletes whatever has session retention."""
    return once(lambda: reply(space.chat(chat).end()))


@router.delete("/chat", response_model=Removed)
def clear_chat(space: Writable, chat: str, once: Once) -> Response:
    """Deletes the chat, and all that came from it."""
    return once(lambda: reply(space.chat(chat).clear()))
