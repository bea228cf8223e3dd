"""How long something is kept."""

import calendar
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Self

from wellkept._base.checks import checked_choice, checked_count
from wellkept._base.errors import InvalidInput
from wellkept._base.patterns import lazy_regex
from wellkept._engine.entry import KeepCondition

_SPAN = lazy_regex(r"(\d{1,9}) *(d|days?|w|weeks?|mo|months?)")
_UNITS: dict[str, Literal["day", "week", "month"]] = {"d": "day", "w": "week", "m": "month"}
_MOST = {"day": 365_000, "week": 52_000, "month": 12_000}


@dataclass(frozen=True, slots=True)
class Retention:
    """How long something is kept: for ever, until its chat ends, or for a time after its last write.

    Make one with the class methods:

        space.remember("Is in Lisbon this month.", retention=Retention.days(30))
    """

    unit: Literal["forever", "session", "day", "week", "month"]
    count: int = 1

    def __post_init__(self) -> None:
        checked_choice(self.unit, "A retention's unit", ["forever", "session", *_MOST])
        if checked_count(self.count, "A retention") > _MOST.get(self.unit, 1):
            raise InvalidInput("A retention may be a thousand years at most. Leave it out to keep for ever.")

    @classmethod
    def forever(cls) -> Self:
        """No expiry. Use it to remove a retention that a chat was given earlier."""
        return cls("forever")

    @classmethod
    def session(cls) -> Self:
        """Until `chat.end()`."""
        return cls("session")

    @classmethod
    def days(cls, n: int) -> Self:
        """For a number of days.

        Args:
            n: How many, from 1 to 365,000.
        """
        return cls("day", n)

    @classmethod
    def weeks(cls, n: int) -> Self:
        """For a number of weeks.

        Args:
            n: How many, from 1 to 52,000.
        """
        return cls("week", n)

    @classmethod
    def months(cls, n: int) -> Self:
        """For a number of calendar months. One month after 31 January is the last day of February.

        Args:
            n: How many, from 1 to 12,000.
        """
        return cls("month", n)

    def _shift(self, moment: datetime, direction: Literal[1, -1]) -> datetime:
        """The time that is this long after `moment`, or before it."""
        count = direction * self.count
        if self.unit != "month":
            return moment + timedelta(days=count * (7 if self.unit == "week" else 1))
        year, month = divmod(12 * moment.year + moment.month - 1 + count, 12)
        return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))

    def __str__(self) -> str:
        return f"{self.count} {self.unit}{'s' * (self.count > 1)}" if self.unit in _MOST else self.unit


def checked_retention(value: object) -> Retention | None:
    """A `Retention` or None. Also accepts text such as "30d", as files and commands give it."""
    if value is None or isinstance(value, Retention):
        return value
    text = str(value).strip().lower()
    if text in ("session", "forever"):
        return Retention.session() if text == "session" else Retention.forever()
    if span := _SPAN.fullmatch(text):
        return Retention(_UNITS[span[2][0]], int(span[1]))
    raise InvalidInput(
        f'A retention is a Retention, "session", "forever", or a span such as "30 days" or "30d", not {value!r}.'
    )


def checked_cutoff(age: object, now: datetime) -> datetime:
    """The time that is `age` before `now`. `age` is a timedelta, or text such as "90d"."""
    with suppress(InvalidInput, OverflowError):
        if isinstance(age, timedelta):
            if age > timedelta(0):
                return now - age
        elif (span := checked_retention(age)) and span.unit in _MOST:
            return span._shift(now, -1)
    raise InvalidInput(
        f'An age is a positive timedelta, or a span such as "90d", "12w" or "6 months", not {age!r}.'
    )


def condition_for(retention: Retention | None, written_at: datetime, chat: str | None) -> KeepCondition:
    """The condition that keeps an entry for this long after `written_at`."""
    if retention is None or retention.unit == "forever":
        return KeepCondition()
    if retention.unit == "session":
        if chat is None:
            raise InvalidInput(
                "Session retention needs a chat, whose end() ends it. Use days, weeks or months."
            )
        return KeepCondition(session=chat)
    return KeepCondition(expires_at=retention._shift(written_at, 1))
