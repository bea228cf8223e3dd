"""Choosing what a prompt searches for, from the newest message and the turn before it."""

import re
from datetime import date
from itertools import dropwhile, islice

from wellkept._base.importance import is_small_talk
from wellkept._base.patterns import lazy_regex
from wellkept._base.values import to_bytes
from wellkept._memory.view import ChatView
from wellkept._search.dates import query_dates
from wellkept._search.query import Query
from wellkept._search.terms import WEEKDAYS, terms
from wellkept._secrets.redaction import mask_passage

_MAX_FOLLOW_UP_BYTES = 120
"""A longer message is taken to name its own subject. In bytes, a sentence is about as long in any script."""
_EARLIER_CHARS = 300
_MAX_MESSAGES_READ = 16
_AGREES = lazy_regex(r"\b(?:yes|yeah|yep|sure|please)\b|^\W*(?:ok|okay|sounds good)\W*$", re.IGNORECASE)

_RESUMES = (
    r"where (?:were we|was i|did we (?:leave|stop|get to|end)|we (?:left|stopped|were))|catch me up"
    r"|what (?:were we|was i) (?:doing|saying|working on)"
)
_LAST_CHAT = r"(?:last|previous|earlier) (?:time|chat|conversation|session)"
_ABOUT_CHATS = lazy_regex(
    rf"\b(?:{_RESUMES}|{_LAST_CHAT}|(?:our|recent|yesterday's) (?:chat|conversation)s?"
    r"|(?:we|i)(?:'ve| have| were| was)?(?: been| last)? (?:talk|discuss|chat|sp[eo]a?k|cover|ask|work\w* on)\w*)\b"
)
_NO_SUBJECT = (
    "talk discuss chat conversation session speak cover ask work say tell remind remember recall recap summary "
    "summarise summarize catch leave left stop end get pick continue carry resume let give go happen last previous "
    "earlier time recent recently lately far thing topic quick please hi hello hey ok okay back"
)
"""Words that ask about a conversation without naming what it was about."""
_ON_A_WEEKDAY = lazy_regex(rf"\bon (?=(?:{'|'.join(WEEKDAYS)})\b)", re.IGNORECASE)
_SEVERAL_CHATS = 12


def default_query(view: ChatView, newest: str) -> Query:
    """What to search for when the caller gives no query. Its text is empty if nothing should be recalled.

    A short message may be a follow-up, such as "Go with the cheaper one", or may change the subject. So it is
    searched both alone and after the person's message before it. Small talk is not searched at all, unless it
    says yes to something that the assistant asked.
    """
    if len(to_bytes(newest)) > _MAX_FOLLOW_UP_BYTES:
        return Query(text=newest)
    if is_small_talk(newest) and not _AGREES.search(newest):
        return Query(text="")
    asked, reply = _turn_before(view)
    if is_small_talk(newest):
        return Query(text=f"{asked}\n{reply}" if "?" in reply else "")
    in_the_past = _ON_A_WEEKDAY.sub("last ", newest)
    if chats := _chats_asked_about(in_the_past, view.snapshot.now.date(), under_way=bool(asked)):
        return Query(text=in_the_past, recent_chats=chats)
    return Query(text=newest, earlier=asked)


def _chats_asked_about(text: str, today: date, *, under_way: bool) -> int:
    """How many recent chats a request such as "What did we talk about yesterday?" wants. For any other it is 0.

    A request that names a subject is an ordinary search. So is "Where were we?" in a chat that is `under_way`,
    since it means this chat.
    """
    text = text.lower().replace("’", "'")
    if not _ABOUT_CHATS.search(text):
        return 0
    periods, rest = query_dates(text, today)
    if not set(terms(rest)) <= set(terms(_NO_SUBJECT)):
        return 0
    if periods or re.search(r"\b(?:lately|recent|recently|chats|conversations)\b", text):
        return _SEVERAL_CHATS
    if re.search(rf"\b(?:{_LAST_CHAT}|we last)\b", text):
        return 1
    if under_way:
        return 0
    return 1 if re.search(_RESUMES, text) else _SEVERAL_CHATS


def _turn_before(view: ChatView) -> tuple[str, str]:
    """The start of the person's last message but one, and the end of the assistant's last reply.

    Small talk is passed over. They are read from the log, so that they do not depend on where the window is cut.
    They are masked here, because a credential that is cut in two would not be recognised later.
    """
    log = islice(
        view.log.newest_first(view.snapshot, after=max(view.start - 1, 0), page=4), _MAX_MESSAGES_READ
    )
    spoken = (each.message for each in log if each.message.said.strip())
    reply = ""
    for message in islice(dropwhile(lambda each: each.role != "user", spoken), 1, None):
        if message.role == "assistant":
            reply = reply or mask_passage(message.said, message.said[-_EARLIER_CHARS:])
        elif message.role == "user" and not is_small_talk(message.said):
            return mask_passage(message.said, message.said[:_EARLIER_CHARS]), reply
    return "", reply
