"""Merging the config files into one policy.

There are four tiers, and each overrides those before it field by field: global defaults, project
defaults, global per-model, project per-model. Inside a tier, compaction.json ranks lowest.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import UNSET

from pith.errors import ConfigError
from pith.policy.files import Files
from pith.policy.formats import values_of
from pith.policy.places import COMPACTION
from pith.policy.policy import Layer, Policy, Source, Values
from pith.policy.prompts import load_prompt
from pith.policy.styles import STYLES


def load_policy(files: Files, model: str | None, /, **overrides: Any) -> Policy:
    """The policy for a conversation model ("provider/id"), ready to compact with."""
    if files.errors:
        raise ConfigError(files.errors[0])
    policy = merge(files, model)
    policy = replace(policy, **overrides) if overrides else policy
    if not STYLES[policy.style].takes_prompt:
        return policy
    if policy.prompt is None:
        where = f"{policy.sources['style']}: " if "style" in policy.sources else ""
        raise ConfigError(
            f'{where}the style "{policy.style}" needs a "prompt", such as "global/review"'
        )
    if isinstance(policy.prompt, str):
        return replace(policy, prompt=load_prompt(files.places, policy.prompt))
    return policy


def policy_errors(files: Files) -> list[str]:
    """Each different error that would cancel compaction, for the defaults or for any model."""
    if files.errors:
        return list(files.errors)
    errors = []
    for model in [None, *files.model_keys]:
        try:
            load_policy(files, model)
        except ConfigError as error:
            errors.append(str(error))
    return list(dict.fromkeys(errors))


def merge(files: Files, model: str | None) -> Policy:
    """The values of the valid files, with their sources. Without a model, only defaults count."""
    values: Values = {}
    sources: dict[str, Source] = {}
    layers = [*_layers(files, model or ""), *files.compat.layers(model or "")]
    for layer in sorted(layers, key=_tier):  # The sort keeps the order inside a tier.
        values |= layer.values
        sources |= dict.fromkeys(layer.values, layer.source)
    return files.compat.add_implied(Policy(**values, sources=sources))


def _layers(files: Files, model: str) -> Iterator[Layer]:
    for scope, file in files.compaction.items():
        path = files.places.path(COMPACTION, scope)
        if file.defaults is not UNSET:
            yield Layer(scope, Source(path), values_of(file.defaults))
        if model in file.models:
            yield Layer(scope, Source(path, model), values_of(file.models[model]))


def _tier(layer: Layer) -> tuple[bool, bool]:
    return layer.source.model_key is not None, layer.scope == "project"
