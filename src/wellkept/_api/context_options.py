"""The options of `Chat.context`, declared once for the agent, the service, the command and the integrations.

To add an option, add a line here and a parameter to `Chat.context`. A test fails if the two differ.
"""

from typing import Annotated, Any, TypedDict, get_args

from wellkept._api.note_setup import ChosenNotes
from wellkept._api.records import ChosenRecords
from wellkept._api.scope import SharedSpaces
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._messages.message import Format


# Each option is Annotated[type, default, help].
class PromptOptions(TypedDict, total=False):
    """The options that usually stay the same for every prompt of a conversation."""

    budget: Annotated[int | None, None, "The most tokens that the prompt may have."]
    system: Annotated[str | None, None, "Instructions that start the prompt."]
    include: Annotated[SharedSpaces, (), "Shared spaces to recall from as well."]
    where: Annotated[JSONObject | None, None, "Recall only entries that have this metadata."]
    relevant_only: Annotated[bool, False, "Leave out weak matches, even if nothing is then recalled."]
    notes: Annotated[ChosenNotes, False, "Add an index of the notes."]
    records: Annotated[ChosenRecords, (), "The records to show in the prompt."]
    today: Annotated[bool, False, "Tell the model today's date."]
    profile: Annotated[
        bool, True, "Whether to carry the person's profile: their standing instructions and lasting facts."
    ]
    provider: Annotated[
        str | None, None, "The server that gets the prompt, if its rules differ from its format's."
    ]


class ContextOptions(PromptOptions, total=False):
    """All the options of `Chat.context`."""

    query: Annotated[str | None, None, "What to recall for. By default, the person's newest message."]
    format: Annotated[Format, "openai", "The provider's format that the messages are written in."]
    preview: Annotated[bool, False, "Build the prompt without writing anything to the store."]


@immutable
class ContextOption:
    """One option, for code that builds a request body or a command's flags from it."""

    type: Any
    default: Any
    help: str


CONTEXT_OPTIONS = {
    name: ContextOption(*get_args(hint)) for name, hint in ContextOptions.__annotations__.items()
}
