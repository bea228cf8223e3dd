"""Formats entries, prompts, tables and counts as lines of text for a person.

Stored text is always indented, so that it cannot be mistaken for one of our headings.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from difflib import get_close_matches

from wellkept import Context, Entry, Explanation, Hit, ProfileItem, Removed
from wellkept._api.internal import read_message
from wellkept._base.patterns import lazy_regex

_LINE_BREAK = lazy_regex(r"\r?\n")
_NAMES_IN_A_HINT = 5
_WIDEST_COLUMN = 48


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 entry" or "2,000 entries"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def removed_counts(removed: Removed) -> str:
    """What a deletion removed, such as "2 messages, 1 memory"."""
    singular = {
        re.sub("ies$", "y", name).removesuffix("s"): number for name, number in asdict(removed).items()
    }
    return ", ".join(counted(number, noun) for noun, number in singular.items() if number) or "nothing"


def when(moment: datetime) -> str:
    """A time to the minute, in the time zone in which it was recorded."""
    return moment.isoformat(" ", "minutes").removesuffix("+00:00")


def some_of(names: Sequence[str], *, like: str) -> str:
    """A few of the names, for a hint. Those most similar to `like` come first."""
    containing = [name for name in names if like.casefold() in name.casefold()]
    few = list(dict.fromkeys([*containing, *get_close_matches(like, names), *names]))[:_NAMES_IN_A_HINT]
    rest = len(names) - len(few)
    return ", ".join(map(repr, few)) + (f" and {rest:,} more" if rest else "")


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(heading, *rows, strict=True)]
    for row in [heading, *rows] if rows else []:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def entries(shown: Iterable[Entry]) -> Iterator[str]:
    return _blocks((_heading(entry), entry.text) for entry in shown)


def hits(shown: Iterable[Hit]) -> Iterator[str]:
    return _blocks(
        (f"{rank}. {_heading(hit)}  score {hit.score:.2f}", _passage(hit))
        for rank, hit in enumerate(shown, 1)
    )


def profile(items: Iterable[ProfileItem]) -> Iterator[str]:
    for number, item in enumerate(items):
        if number:
            yield ""
        origin = f"from {', '.join(item.sources[-_NAMES_IN_A_HINT:])}" if item.sources else None
        heading = "  ".join(filter(None, [when(item.at), item.category, f"id {item.id}", origin]))
        yield from _blocks([(heading, item.text)])
        for old in item.replaces:
            yield from _blocks([(f"  It replaced this, of {when(old.at)}:", old.text)])


def explanation(why: Explanation) -> Iterator[str]:
    yield why.reason
    blocks = [(f"The entry, id {why.id}:", why.text), ("True now:", why.replaced_by or "")]
    label = "Another with those words" if why.id else "A similar entry"
    blocks += [(f"{label}, id {id}:", text) for id, text in why.others.items()]
    if quoted := [(heading, text) for heading, text in blocks if text]:
        yield ""
        yield from _blocks(quoted)


def prompt(context: Context, budget: int) -> Iterator[str]:
    messages = [read_message(each) for each in context.messages]
    blocks = [(f"[{each.role}]", each.text or json.dumps(each.raw)) for each in messages]
    if context.system:
        blocks.insert(0, ("[system]", context.system))
    yield from _blocks(blocks)
    yield ""
    yield f"{context.tokens:,} of {budget:,} tokens, {len(context.recalled):,} recalled"


def _heading(entry: Entry) -> str:
    source = f"{entry.speaker} in {entry.chat}" if entry.type == "message" else entry.type
    return "  ".join(filter(None, [when(entry.at), source, entry.key, entry.path, f"id {entry.id}"]))


def _passage(hit: Hit) -> str:
    return hit.text if hit.passage.strip() == hit.text.strip() else f"... {hit.passage.strip()} ..."


def _blocks(blocks: Iterable[tuple[str, str]]) -> Iterator[str]:
    for number, (heading, text) in enumerate(blocks):
        if number:
            yield ""
        yield heading
        yield from (f"    {line}" if line else "" for line in _LINE_BREAK.split(text))
