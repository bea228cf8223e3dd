"""Steps: the units that a prompt or a window keeps or drops whole.

A step is one message, or a model's reply together with the results of its tool calls. In a step every call has
exactly one result, even if the log has none or several. The exception is a late result, which some providers take
for an async or running call: it stays in the step where it arrived.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby

from wellkept._base.immutable import immutable
from wellkept._base.values import digest
from wellkept._messages.message import Message, Opaque, Part, Role, Text, Thinking, ToolCall, ToolResultPart

NO_RESULT = "[No result was recorded for this call.]"
_NO_CALL = "it answers no call in the window"


@dataclass(frozen=True, slots=True)
class Omission:
    """Something that a prompt leaves out or shortens. The log still has it."""

    id: str | None
    """The id of the message or recalled entry that it belongs to. None if it does not belong to just one."""
    what: str
    reason: str
    """`what` and `reason` are for people to read, and their wording may change."""
    count: int = 1
    """The number of messages, when several are left out together."""


@immutable
class Step:
    """One message, or a model's reply and the results of its calls. `omitted` lists what was taken out."""

    messages: tuple[Message, ...]
    omitted: tuple[Omission, ...] = ()

    @classmethod
    def from_text(cls, role: Role, text: str, seq: int = 0) -> "Step":
        return cls((Message(role, (Text(text),) if text else (), seq=seq),))

    @property
    def id(self) -> str:
        return self.messages[0].id

    @property
    def seq(self) -> int:
        return self.messages[0].seq

    @property
    def is_plain(self) -> bool:
        """Whether it is one message of one text."""
        return len(self.messages) == 1 and self.messages[0].is_plain

    @property
    def parts(self) -> list[Part]:
        return [part for message in self.messages for part in message.parts]

    @property
    def calls(self) -> list[ToolCall]:
        return [call for message in self.messages for call in message.calls]

    @property
    def results(self) -> list[ToolResultPart]:
        return [result for message in self.messages for result in message.results]

    @property
    def uses_tools(self) -> bool:
        """Whether it calls a tool, including one that the provider runs."""
        return any(
            isinstance(part, ToolCall) or (isinstance(part, Opaque) and part.opens) for part in self.parts
        )

    def rounds(self) -> list["Step"]:
        """The step as providers take it, with a step for each round of calls if one message holds a whole tool loop."""
        if self.is_plain or not any(each.role == "assistant" and each.results for each in self.messages):
            return [self]
        replies: list[list[Message]] = [[]]
        for message in (each for each in self.messages if each.role == "assistant"):
            for are_results, run in groupby(message.parts, lambda part: isinstance(part, ToolResultPart)):
                if are_results:
                    replies.append([])
                else:
                    replies[-1].append(replace(message, parts=tuple(run)))
        results = {result.call_id: result for result in self.results}
        rounds = []
        for reply in filter(None, replies):
            answers = tuple(
                results.pop(call.id) for each in reply for call in each.calls if call.id in results
            )
            rounds.append(Step((*reply, Message("tool", answers))))
        # What remains is late results, and anything that a person sent along with a result.
        others = Step(tuple(each for each in self.messages if each.role != "assistant"), self.omitted)
        return [
            *rounds,
            others.without(lambda part: isinstance(part, ToolResultPart) and not part.is_late, ""),
        ]

    def map_parts(self, change: Callable[[Part, Message], Part | None], reason: str = "") -> "Step":
        """A copy with each part replaced by what `change` returns, or dropped if that is None.

        If a `reason` is given, each part that differs is added to `omitted`.
        """
        messages, omitted = [], list(self.omitted)
        for message in self.messages:
            pairs = [(part, change(part, message)) for part in message.parts]
            if all(new is old for old, new in pairs):
                messages.append(message)
                continue
            messages.append(replace(message, parts=tuple(new for _, new in pairs if new is not None)))
            omitted += [
                Omission(message.id or None, old.type, reason)
                for old, new in pairs
                if reason and new is not old
            ]
        return Step(tuple(messages), tuple(omitted))

    def without(self, unwanted: Callable[[Part], bool], reason: str) -> "Step":
        if not any(map(unwanted, self.parts)):
            return self
        return self.map_parts(lambda part, _: None if unwanted(part) else part, reason)


def steps(messages: Iterable[Message], late_formats: Collection[str] = ()) -> list[Step]:
    """Groups messages into steps.

    Each result is moved next to its call. A call with no result gets a placeholder, and a result with no call
    is dropped. In the `late_formats`, an async call needs no result, and a late result stays where it arrived.
    """
    messages = list(messages)
    if all(each.is_plain and not (each.is_item or each.is_chunk) for each in messages):
        return [Step((each,)) for each in messages]
    builders: list[_StepBuilder] = []
    waiting: _Waiting = defaultdict(list)
    for message in messages:
        if message.results and message.role != "assistant":
            _deliver(message, waiting, builders)
            continue
        if not (builders and builders[-1].continues_with(message)):
            builders.append(_StepBuilder(late_formats))
        builders[-1].add(message)
        for call_id in (each for call in message.calls for each in (call.id, "")):
            waiting[call_id].append(builders[-1])
    return [builder.finished() for builder in builders]


def is_step_boundary(older: Message, newer: Message) -> bool:
    """Whether a log may be divided between these neighbours without splitting a step.

    Unlike `steps`, it needs only two messages, so a log can be read backwards and no further than needed.
    """
    if (newer.results and newer.role != "assistant") or _same_reply(older, newer):
        return False
    # The results of its calls, or the reply that its thinking leads to, may come after `newer`.
    unfinished = bool(older.calls) or all(isinstance(part, Thinking) for part in older.parts)
    return not (unfinished and older.role == newer.role == "assistant")


def new_call_id(*seed: object) -> str:
    """An id for a call that needs a new one. It is the same in every prompt, so providers' caches still hit."""
    return "call_" + digest(*seed)[:12]


def _same_reply(older: Message, newer: Message) -> bool:
    in_pieces = older.is_item or newer.is_item or (older.is_chunk and newer.is_chunk)
    return older.role == newer.role == "assistant" and in_pieces


@dataclass(eq=False)
class _StepBuilder:
    """A step that may still receive messages."""

    late_formats: Collection[str] = ()
    said: list[Message] = field(default_factory=list)
    answers: list[Message] = field(default_factory=list)
    omitted: list[Omission] = field(default_factory=list)
    unanswered: OrderedDict[str, deque[ToolCall]] = field(default_factory=OrderedDict)
    """The calls that wait for a result.

    Logs reuse ids, so each id in the log maps to calls with the unique ids given here.
    """
    ids: set[str] = field(default_factory=set)
    running: dict[str, ToolResultPart] = field(default_factory=dict)
    """For each id in the log whose tool is still running, the newest result."""
    provisional: set[str] = field(default_factory=set)
    """The calls that have a result in `answers` which is not their final one."""

    def continues_with(self, message: Message) -> bool:
        return not self.answers and any(_same_reply(each, message) for each in (self.said[0], self.said[-1]))

    def add(self, message: Message) -> None:
        parts: list[Part] = []
        for index, part in enumerate(message.parts):
            if isinstance(part, ToolCall):
                unique = part.id if part.id and part.id not in self.ids else new_call_id(message.id, index)
                self.ids.add(unique)
                parts.append(call := replace(part, id=unique))
                self.unanswered.setdefault(part.id, deque()).append(call)
            elif not isinstance(part, ToolResultPart):
                parts.append(part)
            elif claimed := self.claim(part):
                parts.append(replace(claimed, is_late=False))
            else:
                self.omitted.append(Omission(message.id, "tool result", _NO_CALL))
        self.said.append(message if message.is_plain else replace(message, parts=tuple(parts)))

    def claim(self, result: ToolResultPart) -> ToolResultPart | None:
        """Marks the call that this result answers, and returns the result with that call's unique id.

        `is_late` is set if the result may stay in a later step.
        """
        if earlier := self.running.pop(result.call_id, None):
            is_late = all(each.format in self.late_formats for each in (earlier, result))
            claimed = replace(result, call_id=earlier.call_id, is_late=is_late)
        elif call := self._take_call(result):
            claimed = replace(result, call_id=call.id, is_late=self._may_wait(call))
        else:
            return None
        if not result.is_final:
            self.running[result.call_id] = claimed
        return claimed

    def answer(self, message: Message) -> None:
        """Adds a message of results. Each takes the place of an earlier result for the same call."""
        self.answers.append(replace(message, parts=()))
        parts: list[Part] = []
        for part in message.parts:
            if isinstance(part, ToolResultPart):
                if part.call_id in self.provisional:
                    parts = _without_result(parts, part.call_id)
                    self._drop_result(part.call_id)
                if not part.is_final:
                    self.provisional.add(part.call_id)
            parts.append(part)
        self.answers[-1] = replace(message, parts=tuple(parts))

    def finished(self) -> Step:
        missing = [call for queue in self.unanswered.values() for call in queue if not self._may_wait(call)]
        placeholders = [
            Message("tool", (ToolResultPart(call.id, (Text(NO_RESULT),), True),)) for call in missing
        ]
        self.omitted += [Omission(self.said[0].id, "tool result", "it was never recorded") for _ in missing]
        return Step((*self.said, *self.answers, *placeholders), tuple(self.omitted))

    def _may_wait(self, call: ToolCall) -> bool:
        return call.is_async and call.format in self.late_formats

    def _take_call(self, result: ToolResultPart) -> ToolCall | None:
        """A result with no id answers the first waiting call of its tool, or of any tool if it names none."""
        for id in [result.call_id] if result.call_id else self.unanswered:
            queue = self.unanswered.get(id, deque())
            for place, call in enumerate(queue):
                if result.call_id or result.name in ("", call.name):
                    del queue[place]
                    if not queue:
                        del self.unanswered[id]
                    return call
        return None

    def _drop_result(self, call_id: str) -> None:
        for place in reversed(range(len(self.answers))):
            message = self.answers[place]
            if any(each.call_id == call_id for each in message.results):
                self.answers[place] = replace(message, parts=tuple(_without_result(message.parts, call_id)))
                self.omitted.append(Omission(message.id, "tool result", "a later result replaces it"))
                return


def _without_result(parts: Iterable[Part], call_id: str) -> list[Part]:
    return [part for part in parts if not (isinstance(part, ToolResultPart) and part.call_id == call_id)]


_Waiting = defaultdict[str, list[_StepBuilder]]
"""For each call id, the steps that may still wait for its result, oldest first. The key "" lists them all."""


def _deliver(message: Message, waiting: _Waiting, builders: list[_StepBuilder]) -> None:
    """Gives each result to the newest call that waits for it. Adds one more step if any has no call."""
    delivered: dict[_StepBuilder, list[Part]] = {}
    orphans = []
    for result in message.results:
        if not (found := _claim(result, waiting)):
            orphans.append(Omission(message.id, "tool result", _NO_CALL))
            continue
        builder, claimed = found
        if claimed.is_late and builder is not builders[-1]:
            # A question is never clipped, so it shares its step with no result.
            if builders[-1].said[0].role != "assistant" and builders[-1].said[0].parts:
                builders.append(_StepBuilder(said=[replace(message, role="tool", parts=())]))
            delivered.setdefault(builders[-1], []).append(claimed)
        else:
            delivered.setdefault(builder, []).append(replace(claimed, is_late=False))
    rest = tuple(part for part in message.parts if not isinstance(part, ToolResultPart))
    for builder, results in delivered.items():
        builder.answer(replace(message, parts=(*results, *rest)))
        rest = ()
    if orphans:
        builders.append(_StepBuilder(said=[replace(message, role="tool", parts=rest)], omitted=orphans))


def _claim(result: ToolResultPart, waiting: _Waiting) -> tuple[_StepBuilder, ToolResultPart] | None:
    builders = waiting[result.call_id]
    while builders:
        if claimed := builders[-1].claim(result):
            return builders[-1], claimed
        if result.name and not result.call_id and builders[-1].unanswered:
            return None  # It names another tool. The step stays in the list for its own results.
        builders.pop()
    return None
