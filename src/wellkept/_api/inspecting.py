"""What the inspector reads beyond the public API. None of it writes."""

from copy import deepcopy

from wellkept._api.chat import Chat
from wellkept._api.config import POLICY_TYPES
from wellkept._api.space import Space
from wellkept._base.immutable import immutable
from wellkept._base.values import JSONObject
from wellkept._memory.profile import ProfileItem
from wellkept._prompt.state import policy_settings, used_settings

_TYPE_NAMES = {policy.__name__: name for name, policy in POLICY_TYPES.items()}


@immutable
class PromptSettings:
    """Settings with which a chat's prompt was really built. The policy is as a request to the service gives it."""

    budget: int
    format: str
    policy: JSONObject | None


def used_prompt_settings(chat: Chat) -> list[PromptSettings]:
    """Each set of settings once, the last to come into use first. Previews are not among them."""
    used = used_settings(chat._log, chat._space_store.read())
    return [
        PromptSettings(budget, format, policy and _as_requested(policy)) for budget, format, policy in used
    ]


def default_policy(space: Space) -> JSONObject | None:
    """The policy that the space's `Memory` was given, if any."""
    policy = space._core.options.policy
    return _as_requested(policy_settings(policy)) if policy else None


def read_profile(space: Space) -> list[ProfileItem]:
    """The profile as a prompt would read it. Unlike `Space.profile`, it does not store what is still pending."""
    snapshot = space._space_store.read()
    return deepcopy(space._core.profile_job.read(space._space_store, snapshot).items(snapshot.now))


def _as_requested(settings: JSONObject) -> JSONObject:
    return settings | {"type": _TYPE_NAMES[settings["type"]]}
