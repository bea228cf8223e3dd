"""Writing steps as the messages that one provider accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._messages.media import media_tokens
from wellkept._messages.message import (
    Media,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResultPart,
    encodable,
)
from wellkept._messages.providers import DEFAULT_WRITER, writers
from wellkept._messages.providers.base import Provider, is_blank, pick
from wellkept._messages.reading import read
from wellkept._messages.steps import Omission, Step, new_call_id, steps


@immutable
class Rendered:
    system: str
    messages: list[JSONObject]
    omitted: list[Omission]


def convert_for_provider(step: Step, provider: Provider) -> Step:
    """The step with only what this provider can take.

    It is done before tokens are counted, so that the count matches what is sent.
    """
    if step.is_plain and not step.messages[0].name and not is_blank(step.messages[0].parts[0]):
        return step
    lost: list[Omission] = []

    def convert(part: Part, role: Role, message: Message) -> Part | None:
        if isinstance(part, ToolCall):
            return _valid_call(part, provider)
        if isinstance(part, ToolResultPart):
            inner = (convert(each, "tool", message) for each in part.parts)
            return _valid_result(replace(part, parts=tuple(filter(None, inner))), provider)
        if isinstance(part, Media) and part.is_empty:
            lost.append(Omission(message.id, part.type, "it is empty"))
            return _placeholder(part, role)
        if isinstance(part, Media) and (block := provider.write_media(part, role)):
            part = replace(part, raw=block, format=provider.format)
            return part if part.text else replace(part, tokens=media_tokens(part, provider.image_price))
        if (
            provider.refuses_blank_text
            and is_blank(part)
            and role != "tool"
            and not _is_signed(part, provider)
        ):
            return None
        is_native = not isinstance(part, Media) and part.format == provider.format
        if is_native or isinstance(part, Text):
            return part
        lost.append(Omission(message.id, part.type, f"the {provider.format} format cannot carry it"))
        return _placeholder(part, role)

    step = step.map_parts(
        lambda part, message: convert(part, "user" if message.role == "tool" else message.role, message)
    )
    return Step(
        tuple(_convert_human_message(message, provider) for message in step.messages), (*step.omitted, *lost)
    )


def render(steps: Sequence[Step], provider: Provider) -> Rendered:
    """The system text and the messages for steps that have been through `convert_for_provider`."""
    steps = [each for step in steps for each in step.rounds() if each.messages or each.omitted]
    if not all(isinstance(part, Text) for step in steps for part in step.parts):
        steps = list(_without_stray_results(_with_valid_ids(_without_incomplete_parts(steps), provider)))
    steps, system = _with_system_text_placed(steps, provider)
    omitted = list(dict.fromkeys(each for step in steps for each in step.omitted))
    # `encodable` copies them, so that neither `finish` nor the caller changes a message that is cached.
    messages = encodable([each for step in steps for each in provider.write(step)])
    provider.finish(messages)
    return Rendered(encodable("\n\n".join(filter(None, system))), messages, omitted)


def repaired(stored: Sequence[JSONObject]) -> list[JSONObject]:
    """Stored messages, made valid to send.

    A call with no result gets a placeholder, a result with no call is dropped, and a call or a result that would
    be refused is corrected. Steps that need no repair, or whose format is only read, are returned as they were stored.
    """
    messages = [replace(read(each), id=str(place), seq=place) for place, each in enumerate(stored)]
    written: list[JSONObject] = []
    late_formats = [each.format for each in writers().values() if each.takes_late_results]
    for step in _without_incomplete_parts(steps(messages, late_formats)):
        provider = _provider_of(step)
        changed = step.omitted or any(
            len(each.parts) != len(messages[each.seq].parts) for each in step.messages
        )
        if provider and (changed or _would_be_refused(step, provider)):
            written += provider.write(convert_for_provider(step, provider))
        else:
            written += [stored[seq] for seq in dict.fromkeys(each.seq for each in step.messages if each.id)]
    return encodable(written)


def with_arguments(call: ToolCall, arguments: str) -> ToolCall:
    """A function call with these arguments in place of its own. It keeps what its provider needs to get back."""
    provider = writers().get(call.format)
    return replace(
        call, arguments=arguments, raw=pick(call.raw, *provider.kept_in_a_clipped_call) if provider else {}
    )


def prefixed(message: Message, text: str) -> Message:
    """The message with `text` before its content. Content that was a string stays a string."""
    first, *rest = message.parts
    if isinstance(first, Text) and not first.raw:
        return replace(message, parts=(Text(text + first.text), *rest))
    return replace(message, parts=(Text(text), first, *rest))


def _valid_call(call: ToolCall, provider: Provider) -> ToolCall:
    name = provider.not_in_a_tool_name.sub("_", call.name)[: provider.max_tool_name] or "unnamed"
    takes_any_text = call.type in ("custom", "custom_tool_call")
    arguments = call.arguments if takes_any_text or call.arguments.strip() else "{}"
    signature = call.signature if provider.needs_call_signatures or call.format == provider.format else ""
    if (name, arguments, signature) == (call.name, call.arguments, call.signature):
        return call
    return replace(call, name=name, arguments=arguments, signature=signature)


def _valid_result(result: ToolResultPart, provider: Provider) -> ToolResultPart:
    if (result.is_error or provider.refuses_blank_results) and all(map(is_blank, result.parts)):
        return replace(result, parts=(Text("[The tool failed.]" if result.is_error else "[empty]"),))
    return result


def _would_be_refused(step: Step, provider: Provider) -> bool:
    return any(_valid_call(each, provider) is not each for each in step.calls) or any(
        _valid_result(each, provider) is not each for each in step.results
    )


def _is_signed(part: Part, provider: Provider) -> bool:
    """Gemini ends a streamed reply with an empty text that carries the signature."""
    return provider.needs_call_signatures and bool(
        pick(part.native(provider.format), *provider.kept_in_a_clipped_call)
    )


def _placeholder(part: Part, role: Role) -> Text | None:
    """Text to send in place of a part that the provider cannot take.

    What came from a person or a tool leaves its words, or at least a label. Another provider's own blocks, such
    as its thinking, leave nothing.
    """
    if isinstance(part, Media):
        label = f"[{part.kind}: {part.name}]" if part.name else f"[{part.kind}]"
        return Text(f"{label}\n{part.text}" if part.text else label)
    if isinstance(part, Opaque) and role in ("user", "tool") and not part.closes:
        return Text(part.text or f"[{part.type}]")
    return None


def _convert_human_message(message: Message, provider: Provider) -> Message:
    """Fills in an empty message, and puts the speaker's name in the text if there is no field for it."""
    if not message.is_human:
        return message
    if not message.parts or (provider.refuses_blank_text and all(map(is_blank, message.parts))):
        message = replace(message, parts=(Text("[empty]"),))
    if message.name and not provider.has_speaker_names:
        return replace(prefixed(message, f"{message.name}: "), name="")
    return message


def _with_system_text_placed(steps: Sequence[Step], provider: Provider) -> tuple[list[Step], list[str]]:
    """The steps, and the texts that were taken out of them for a provider's `system` parameter.

    A system message's other parts, such as a tool added midway, always stay in place.
    """
    from_users = [at for at, step in enumerate(steps) if any(map(_is_from_the_user, step.messages))] or [
        len(steps)
    ]
    placed, system = [], []
    for at, step in enumerate(steps):
        message = step.messages[0] if step.messages else None
        if (
            message
            and message.role == "system"
            and not (at > from_users[0] and provider.keeps_system_in_place(message))
        ):
            if message.raw.get("clear_at") == "next_user_message" and at < from_users[-1] < len(steps):
                step = step.without(_is_text, "it was only for an earlier turn")
            elif provider.system_apart:
                system.append(message.said)
                step = step.without(_is_text, "")
        placed.append(step)
    return placed, system


def _is_from_the_user(message: Message) -> bool:
    return message.role in ("user", "tool") and bool(message.parts)


def _is_text(part: Part) -> bool:
    return isinstance(part, Text)


def _without_stray_results(steps: Iterator[Step]) -> Iterator[Step]:
    """Drops each late result whose call is not in the prompt."""
    waiting: set[str] = set()

    def is_stray(part: Part) -> bool:
        return isinstance(part, ToolResultPart) and part.is_late and part.call_id not in waiting

    for step in steps:
        waiting.update(call.id for call in step.calls)
        yield step.without(is_stray, "its call has left the prompt")
        waiting.difference_update(result.call_id for result in step.results if result.is_final)


def _without_incomplete_parts(steps: Sequence[Step]) -> Iterator[Step]:
    """Drops thinking that no reply follows, and half of a call and result of a tool that the provider runs."""
    opaque = [part for step in steps for part in step.parts if isinstance(part, Opaque)]
    opened, closed = {part.opens for part in opaque}, {part.closes for part in opaque}
    closed |= _still_running(steps)

    def is_unpaired(part: Part) -> bool:
        return isinstance(part, Opaque) and bool(
            (part.opens and part.opens not in closed) or (part.closes and part.closes not in opened)
        )

    for step in steps:
        yield _without_trailing_thinking(step.without(is_unpaired, "its call or its result is missing"))


def _still_running(steps: Sequence[Step]) -> set[str]:
    """The calls of the provider's own tools that it takes up again, because they are in the last reply."""
    spoken = (
        step
        for step in reversed(steps)
        if any(each.parts and each.role != "system" for each in step.messages)
    )
    if (last := next(spoken, None)) is None or any(
        each.role == "user" and each.said for each in last.messages
    ):
        return set()
    resumed = {each.format for each in writers().values() if each.resumes_paused_replies}
    return {
        part.opens
        for part in last.parts
        if isinstance(part, Opaque) and (last.calls or part.format in resumed)
    }


def _without_trailing_thinking(step: Step) -> Step:
    reply = [part for message in step.messages if message.role == "assistant" for part in message.parts]
    trailing = set()
    while reply and isinstance(reply[-1], Thinking):
        trailing.add(id(reply.pop()))
    return step.without(lambda part: id(part) in trailing, "no reply follows it")


def _with_valid_ids(steps: Iterator[Step], provider: Provider) -> Iterator[Step]:
    """Gives a new id to each call whose id the provider would refuse."""
    used: set[str] = set()
    names: dict[str, str] = {}  # Kept from step to step, for late results.
    for step in steps:
        ids = [call.id for call in step.calls]
        refused = [each for each in ids if each in used or not provider.valid_call_id.fullmatch(each)]
        names |= {each: new_call_id(step.id, each) for each in refused}
        yield _renamed(step, names)
        used.update(() if provider.allows_repeated_call_ids else ids)


def _renamed(step: Step, names: dict[str, str]) -> Step:
    def rename(part: Part, _: Message) -> Part:
        if isinstance(part, ToolCall):
            return replace(part, id=names.get(part.id, part.id))
        if isinstance(part, ToolResultPart):
            return replace(part, call_id=names.get(part.call_id, part.call_id))
        return part

    return step.map_parts(rename) if names else step


def _provider_of(step: Step) -> Provider | None:
    """The provider whose format the step was stored in. None if that format is only read."""
    format = next((part.format for part in (*step.calls, *step.parts) if part.format), None)
    return writers().get(format) if format else DEFAULT_WRITER
