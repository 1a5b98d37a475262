"""The user's settings as a command sees them: Pith's config files, and Pi's own settings."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pith.budgets import PiSettings
from pith.cli import output
from pith.errors import ConfigError
from pith.policy.files import Files, has_project_files, load_policy, read_files
from pith.policy.places import PI_SETTINGS, Places, default_agent_dir
from pith.policy.policy import Policy
from pith.policy.reading import is_on, merged, read_settings

_BUDGET_NAMES = {"reserveTokens": "reserve_tokens", "keepRecentTokens": "keep_recent_tokens"}


class Settings:
    def __init__(self, *, project: bool) -> None:
        """With `project`, the files in the current folder's `.pi` count too."""
        self.places = Places(default_agent_dir(), Path.cwd() if project else None)

    @cached_property
    def files(self) -> Files:
        files = read_files(self.places)
        for warning in files.warnings:
            output.note(warning)
        if self.places.project is None and has_project_files(Path.cwd()):
            output.note("This folder's .pi holds compaction settings, which only --project reads.")
        return files

    def policy(self, model: str | None, /, **flags: Any) -> Policy:
        """The policy for a conversation model. A flag that is not None overrides its field."""
        given = {name: value for name, value in flags.items() if value is not None}
        policy = load_policy(self.files, model, **given)
        sources = {name: source for name, source in policy.sources.items() if name not in given}
        exact_effort = policy.exact_effort and not given.keys() & {"model", "effort"}
        return replace(policy, sources=sources, exact_effort=exact_effort)

    def pi(self, model: str | None) -> PiSettings:
        """As in Pi, a model's override beats an ordinary value from any file."""
        compaction = _as_object(self._pi_settings.get("compaction"))
        override = _as_object(compaction.get("modelOverrides")).get(model)
        given = compaction | _as_object(override)
        budgets: dict[str, Any] = {}
        for key, name in _BUDGET_NAMES.items():
            if type(value := given.get(key)) is int and value >= 0:
                budgets[name] = value
            elif key in given:
                output.note(
                    f"Pi refuses compaction.{key} in its {PI_SETTINGS}: it is {json.dumps(value)}, "
                    "but must be a whole number of tokens. Pi's default is used here."
                )
        return PiSettings(enabled=is_on(compaction.get("enabled")), **budgets)

    @property
    def session_dir(self) -> str | None:
        folder = self._pi_settings.get("sessionDir")
        return folder if folder and isinstance(folder, str) else None

    @cached_property
    def _pi_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for scope in self.places.scopes:
            try:
                settings = merged(settings, read_settings(self.places.path(PI_SETTINGS, scope)))
            except ConfigError as error:
                output.note(f"Pi's settings are ignored: {error}")
        return settings


def _as_object(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}
