"""The budget of a whole call to a model, which covers the tools' definitions as well as the prompt."""

import json
import math
from collections.abc import Sequence
from typing import Any

from wellkept._api.chat import Chat
from wellkept._base.checks import checked_count
from wellkept._base.errors import BudgetExceeded
from wellkept._messages.message import Message, encodable
from wellkept._messages.providers.base import Provider
from wellkept._messages.rendering import convert_for_provider
from wellkept._messages.steps import steps
from wellkept._messages.tokens import Count, cost
from wellkept._prompt.packer import Context

DEFAULT_BUDGET = 8000
_ROOM_FOR_MEMORY = 4000


def budget_with_room(required: int) -> int:
    """The budget of a call that was given none, and whose own text takes `required` tokens.

    It grows in large steps, since a prompt keeps its start, and so the provider's cache, only while its budget stays.
    """
    return max(DEFAULT_BUDGET, (math.ceil(required / _ROOM_FOR_MEMORY) + 1) * _ROOM_FOR_MEMORY)


def largest_turn(history: Sequence[Message], provider: Provider, count: Count) -> int:
    """The tokens of the costliest question, together with the replies and results that follow it."""
    largest = tokens = 0
    for step in steps(history):
        if step.messages and step.messages[0].is_human:
            tokens = 0
        tokens += cost([convert_for_provider(step, provider)], lambda text: count(encodable(text)))
        largest = max(largest, tokens)
    return largest


def tools_tokens(chat: Chat, definitions: Sequence[object]) -> int:
    """What these tools' definitions, and any instructions that are sent beside the prompt, take of a budget."""
    return (
        chat._core.count_tokens(encodable(json.dumps(definitions, ensure_ascii=False))) if definitions else 0
    )


def context_beside_tools(chat: Chat, tools: int, *, budget: int | None, **options: Any) -> Context:
    """A prompt within what is left of the budget once the tools' definitions have taken `tools` tokens."""
    if budget is None and (budget := chat._core.options.budget) is None:
        return chat.context(**options)  # It raises, and says how to set a budget.
    try:
        return chat.context(budget=max(checked_count(budget, "The budget") - tools, 1), **options)
    except BudgetExceeded as error:
        if not tools or error.needed is None:
            raise
        needed = error.needed + tools
        raise BudgetExceeded(
            f"The call needs at least {needed:,} tokens, and its budget is {budget:,}. The tools' definitions "
            f"and any instructions take {tools:,} of them. Raise the budget, or offer fewer tools.",
            needed,
        ) from None
