"""Applying a packed prompt to a framework's own messages.

A framework's messages hold things that a chat does not store, such as signed thinking. So the live turn is sent as
the framework made it, and the packed prompt only says which of its rounds stay and what is clipped in them. A round
is a reply of the model and the results of its calls.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from wellkept._api.internal import CLIP_MARK, read_message
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject, digest

T = TypeVar("T")


@immutable
class Round:
    """What a prompt has clipped in one round. Calls and results are known by the call's place in the reply."""

    prefix: str
    """A digest of the prompt before the reply. Anthropic refuses the reply's thinking if that has changed."""
    text: str | None
    arguments: dict[int, str]
    results: dict[int, str]


def question_index(packed: Sequence[JSONObject]) -> int:
    """The place of the live question in a prompt in OpenAI Chat's format, or -1 if it has none."""
    return max((at for at, each in enumerate(packed) if each["role"] == "user"), default=-1)


def kept_rounds(
    packed: Sequence[JSONObject],
    live: Sequence[T],
    *,
    is_reply: Callable[[T], bool],
    is_stored: Callable[[T], bool],
) -> list[tuple[list[T], Round | None]]:
    """The rounds that the prompt keeps, oldest first, each as the framework's messages and what is clipped in them.

    Args:
        packed: The prompt, in OpenAI Chat's format.
        live: The framework's messages after the question.
        is_reply: Whether a message is the model's.
        is_stored: Whether a reply had anything to store. If not, the prompt does not have it, and nothing is clipped.
    """
    groups: list[list[T]] = []
    for message in live:
        if is_reply(message) or not groups:
            groups.append([])
        groups[-1].append(message)
    rounds = list(_rounds(packed))
    kept: list[tuple[list[T], Round | None]] = []
    for group in reversed(groups):  # A prompt drops the oldest rounds, so the two lists end together.
        if not (is_reply(group[0]) and is_stored(group[0])):
            kept.append((group, None))
        elif rounds:
            kept.append((group, rounds.pop()))
        else:
            break
    return kept[::-1]


def _rounds(packed: Sequence[JSONObject]) -> Iterator[Round]:
    starts = [
        at for at in range(question_index(packed) + 1, len(packed)) if packed[at]["role"] == "assistant"
    ]
    for start, end in zip(starts, [*starts[1:], len(packed)], strict=False):
        reply, *answers = map(read_message, packed[start:end])
        results = {result.call_id: result.text for each in answers for result in each.results}
        yield Round(
            prefix=digest(packed[:start]),
            text=reply.said if reply.said.endswith(CLIP_MARK) else None,
            arguments=_clipped([call.arguments for call in reply.calls]),
            results=_clipped([results[call.id] for call in reply.calls]),
        )


def _clipped(texts: Sequence[str]) -> dict[int, str]:
    """Clipped arguments are wrapped in a JSON object, so there the mark is followed by its closing characters."""
    return {at: text for at, text in enumerate(texts) if text.removesuffix('"}').endswith(CLIP_MARK.strip())}
