"""How a `Memory` looks after long-term memory."""

from dataclasses import dataclass

from wellkept.checks import checked_count, checked_instance, checked_number, checked_seconds
from wellkept.errors import InvalidInput
from wellkept.importance import Estimator, estimate_importance


@dataclass(frozen=True, slots=True, kw_only=True)
class LongTerm:
    """All of it runs behind the write, and none of it touches a chat's log."""

    working_size: int = 5
    """When working memory passes twice this, all but the newest so many entries consolidate."""
    capacity: int | None = None
    """The most memories that a space keeps. The least worth keeping are evicted."""
    importance: Estimator = estimate_importance
    """Gives a text's importance, from 1 to 5, where the caller gives none."""
    summaries: bool = False
    summary_turns: int = 5
    """With `summaries`, each so many turns of a chat yield a memory that sums them up."""
    extract: bool = False
    """Whether the `Memory`'s model turns what people say into facts."""
    timeout: float = 60.0
    """Seconds for one call of the model."""

    def __post_init__(self) -> None:
        checked_count(self.working_size, "working_size")
        checked_count(self.summary_turns, "summary_turns")
        if self.capacity is not None:
            checked_count(self.capacity, "capacity")
        if not callable(self.importance):
            raise InvalidInput("importance must be a function from a text to a number from 1 to 5.")
        for name in ("summaries", "extract"):
            checked_instance(getattr(self, name), name, bool)
        checked_seconds(self.timeout, "timeout")


def weigh(settings: LongTerm, text: str, given: float | None = None) -> float:
    """The importance that was given, or else the estimate."""
    return checked_number(
        settings.importance(text) if given is None else given, "importance", least=1, most=5
    )
