"""The prices, window and cache lifetime of each recorded model, from the best source there is."""

import asyncio
import shutil
from functools import cache

from pith.analysis.billing import PricedSession
from pith.analysis.profiles import ASSUMED_PRICES, ModelProfile, Origin, guessed_limits
from pith.analysis.recorded_prices import recorded_prices
from pith.analysis.recording import Recording, Request
from pith.budgets import Limits
from pith.cli import output
from pith.cli.headless import HeadlessPi
from pith.cli.settings import Settings
from pith.errors import SummaryError
from pith.host.connection import RemoteError
from pith.host.protocol import Model
from pith.host.protocol.services import GetModels
from pith.host.servers import can_fork, traits_of
from pith.loop.cost import Prices
from pith.policy.policy import CURRENT_MODEL
from pith.summarize.providers import family_traits


def priced_sessions(
    recordings: dict[str, Recording], settings: Settings, window: int | None, prices: Prices | None
) -> dict[str, PricedSession]:
    """`window` and `prices` are the command's options, which outrank what Pi says."""
    catalogue, policy_for = asyncio.run(_pi_models()), cache(settings.policy)
    largest: dict[str, int] = {}
    for recording in recordings.values():
        for key, tokens in recording.largest_contexts.items():
            largest[key] = max(tokens, largest.get(key, 0))

    def profile(key: str, requests: list[Request]) -> ModelProfile:
        model, policy = catalogue.get(key), policy_for(key)
        own_prices, prices_from = _prices(prices, model, requests)
        limits, window_from = _limits(window, model, largest[key])
        summarizer = catalogue.get(policy.model) if policy.model != key else None
        # The thinking level changes within a session, so a policy that sets one is not forked.
        is_forkable = can_fork(model, policy, "") if model else policy.model in (CURRENT_MODEL, key)
        return ModelProfile(
            prices=own_prices,
            limits=limits,
            pi_settings=settings.pi(key),
            lifetime=(traits_of(model) if model else family_traits(key)).lifetime,
            policy=policy,
            summarizer_prices=summarizer.cost if summarizer else None,
            can_fork=is_forkable and any(request.usage.cache_read for request in requests),
            is_subscription=bool(model and model.is_subscription and prices_from == "pi"),
            prices_from=prices_from,
            window_from=window_from,
        )

    return {
        name: PricedSession(own, {key: profile(key, group) for key, group in own.by_model.items()})
        for name, own in recordings.items()
    }


async def _pi_models() -> dict[str, Model]:
    if not shutil.which("pi"):  # That is no failure: the answer says where its prices are from.
        return {}
    pi, progress = HeadlessPi(lambda _: None), output.Progress()
    progress.show("Asking Pi for its prices", fleeting=True)
    try:
        return {model.key: model for model in (await pi.call(GetModels())).all}
    except (SummaryError, RemoteError) as error:
        progress.end()
        output.note(f"Pi cannot be asked for its prices and windows: {error}")
        return {}
    finally:
        progress.end()
        await pi.close()


def _prices(
    option: Prices | None, model: Model | None, requests: list[Request]
) -> tuple[Prices, Origin]:
    if option:
        return option, "option"
    if model:
        return model.cost, "pi"
    if recorded := recorded_prices(request.usage for request in requests):
        return recorded, "recorded"
    return ASSUMED_PRICES, "assumed"


def _limits(option: int | None, model: Model | None, largest_context: int) -> tuple[Limits, Origin]:
    if option:
        return Limits(option), "option"
    if model and model.context_window:
        return model.limits, "pi"
    return guessed_limits(largest_context), "assumed"
