"""What a caller asks for in a prompt, and what a part of a prompt must provide."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, replace
from fractions import Fraction
from typing import Self

from wellkept._base.checks import checked_count
from wellkept._base.errors import InvalidInput
from wellkept._base.immutable import immutable
from wellkept._base.values import digest
from wellkept._engine.entry import StoredEntry
from wellkept._memory.view import ChatView
from wellkept._messages.providers import provider_named
from wellkept._messages.providers.base import Provider


@immutable
class Section:
    """One block of text that goes before the conversation, such as the index of notes.

    `sources` are the entries that the text was made from, which must be in the chat's own space. A section with
    sources keeps the same text through a tool loop, so that the provider's cache hits, until one of them is
    forgotten. A section with no sources is never stored, and always shows its current text.
    """

    name: str
    text: str
    sources: Sequence[StoredEntry] = ()
    origin: str = ""
    """Tells apart sections of one name, such as the indexes of two sets of notes."""
    may_keep: Collection[str] | None = None
    """The only earlier texts that a tool loop may go on showing. None allows any."""

    @property
    def key(self) -> str:
        return digest(self.name, self.origin)

    def in_tool_loop(self, earlier: str | None) -> Self:
        """The section to show in a tool loop, given its stored text from the start of the turn."""
        if (
            earlier is None
            or not self.sources
            or (self.may_keep is not None and earlier not in self.may_keep)
        ):
            return self
        return replace(self, text=earlier)


@immutable
class PromptRequest:
    """The arguments of `Chat.context`, checked."""

    _: KW_ONLY
    budget: int
    system: str | None = None
    query: str | None = None
    format: str = "openai"
    provider_name: str | None = None
    preview: bool = False
    sections: Sequence[Section] = ()
    """The index of notes and the records that the caller chose."""
    today: bool = False
    profile: bool = True
    """Whether to carry the person's profile: their standing instructions and lasting facts."""
    filters: object = None
    """The search filters, as JSON. A tool loop reuses its hits only while they stay the same."""

    def __post_init__(self) -> None:
        checked_count(self.budget, "The budget")
        provider_named(self.format, self.provider_name)
        for name, value in (("system", self.system), ("query", self.query)):
            if not isinstance(value, str | None):
                raise InvalidInput(f"{name} must be text or None, not {type(value).__name__}.")

    @property
    def provider(self) -> Provider:
        return provider_named(self.format, self.provider_name)


@immutable
class PromptPart:
    """A kind of content that goes between the system text and the summary. `parts.PARTS` lists them."""

    _: KW_ONLY
    name: str
    """Its key in `Context.parts`."""
    read: Callable[[ChatView, PromptRequest], Sequence[Section]]
    """Its sections as they are now. There are none if this prompt should not have the part."""
    share: Fraction
    """The most of the budget that it may take. Longer text is clipped."""
    stored_as: str
    """The name under which a copy of its text is stored during a turn. It must be unique, and never change."""
    always_counted: bool = True
    """Whether `Context.parts` has its name even when it has no sections."""
    whole_lines: bool = False
    """Whether text that is too long loses its last lines, and is not clipped in the middle of one."""
