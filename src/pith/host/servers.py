"""What is known of a model's server: whether it is local, and how it and its cache behave."""

import math
import re
from functools import lru_cache

from pith.host.protocol import Model, PiState
from pith.host.protocol.events import JobRequest
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage
from pith.summarize.fork import SentRequest
from pith.summarize.providers import APIS, Lifetime, Traits, family_traits

_RECENT_REPLIES = 5
# Only at the start of a name: a local model may be named after the one that it was distilled from.
_ONLY_HOSTED = re.compile(r"(?i)(^|[/.:])(claude|gemini|grok|gpt-?[3-9]|o[1-9]\b)")
_LOCAL_SUFFIXES = (".local", ".localhost", ".lan", ".internal", ".home.arpa", ".ts.net")


def traits_of(model: Model, warm_pause_seconds: float = 0) -> Traits:
    """Those of its family, as far as Pi, the server and the session say nothing else."""
    family, compat = family_traits(f"{model.id} {model.name}"), model.compat
    asks_to_keep = compat.chat_template_kwargs.get("preserve_thinking")
    drops_thinking = {
        "kept": asks_to_keep is False,
        "kept on request": not (asks_to_keep or compat.thinking_format == "qwen-chat-template"),
        "dropped": True,
        # A local model can have any name, and most templates drop thinking. Pi gives that format
        # to templates that ignore its request, so only the user's own request counts.
        "unknown": is_own_server(model) and not asks_to_keep,
    }
    return Traits(
        lifetime=_lifetime(model, family.lifetime).after_hit(warm_pause_seconds),
        drops_run_thinking=drops_thinking[family.run_thinking],
        has_strict_order=compat.requires_assistant_after_tool_result,
    )


def bound_thinking(model: Model) -> dict[str, list[str]]:
    """The model's entry for the view. A change that Pi appends to the history outdates nothing."""
    appends_prompt = model.compat.supports_mid_convo_system_messages
    appends_tools = appends_prompt and model.compat.supports_mid_convo_tool_changes
    fields = [] if appends_prompt else ["content", "sections"]
    fields += [] if appends_tools else ["toolsAdded", "toolsRemoved"]
    return {model.key: fields} if family_traits(f"{model.id} {model.name}").binds_thinking else {}


def _lifetime(model: Model, family: Lifetime) -> Lifetime:
    """Pi's figure is a lower bound, unless the family's cache is known to end on time."""
    if is_own_server(model):
        return Lifetime(math.inf, math.inf)
    retention = "long" if model.cache_retention == "long" else "short"
    if seconds := (model.prompt_cache or {}).get(retention):
        return Lifetime(seconds, seconds if family.has_known_end else max(seconds, family.at_most))
    # A gateway may or may not pass the wish for a long lifetime on.
    return family._replace(at_most=math.inf) if retention == "long" else family


def can_fork(model: Model, policy: Policy, thinking_level: str) -> bool:
    """Whether the summarizer is this model at this effort, on an API that Pith can fork."""
    is_same_model = policy.model in (CURRENT_MODEL, model.key)
    return is_same_model and policy.effort in (None, thinking_level) and model.api in APIS


def sent_request(state: PiState, branch: Branch) -> SentRequest | None:
    model, last = state.answering, state.last_request
    if model is None or last is None:
        return None
    replies = map(branch.message, branch.reply_positions[-_RECENT_REPLIES:])
    is_reported = any(
        reply.usage.cache_read or reply.usage.cache_write
        for reply in replies
        if isinstance(reply, AssistantMessage) and reply.provider == model.provider
    )
    has_cache = is_reported or is_own_server(model)  # Some of those cache without saying so.
    is_cached = has_cache and (last.model, last.thinking_level) == (model.key, state.thinking_level)
    sent = last.number, last.leaf_id, last.used_at / 1000, model.api, model.limits
    effort = last.thinking_level, last.has_effort_item
    return SentRequest(*sent, is_cached, is_reported, model.key, traits_of(model), *effort)


def is_same_provider(request: JobRequest, model: Model) -> bool:
    is_same_host = _host_name(request.base_url) == _host_name(model.base_url)
    return request.provider == model.provider or is_same_host


def _host_name(url: str) -> str:
    """The server's name, without its port."""
    return re.sub(r"^\w+://|(:\d+)?(/.*)?$", "", url)


def is_own_server(model: Model) -> bool:
    """Such a server may have one slot, and keeps its cache until it needs the room.

    A local address says little: a model with prices, or of a family that is only ever hosted, is
    behind a gateway.
    """
    is_hosted = model.cost.is_known or _ONLY_HOSTED.search(model.id)
    return not is_hosted and _local_server(model.base_url) is not None


def share_own_server(first: Model, second: Model) -> bool:
    is_same = _local_server(first.base_url) == _local_server(second.base_url)
    return is_same and is_own_server(first) and is_own_server(second)


@lru_cache(maxsize=8)
def _local_server(url: str) -> tuple[str, int | None] | None:
    from ipaddress import ip_address  # Kept out of the engine's start-up.
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return None
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        is_private = host.endswith(_LOCAL_SUFFIXES) or (host and "." not in host)
        return (host, port) if is_private else None
    if address.is_loopback or address.is_unspecified:
        return "localhost", port
    return None if address.is_global else (host, port)
