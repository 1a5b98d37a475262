"""The user's settings as a command sees them: Pith's config files, and Pi's own settings."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field

from pith.cli import output
from pith.compaction.budgets import PiSettings
from pith.errors import ConfigError
from pith.policy.files import Files, has_project_files, read_files
from pith.policy.places import PI_SETTINGS, Places, default_agent_dir
from pith.policy.policy import Policy
from pith.policy.reading import parse_object, read_bytes, validate
from pith.policy.resolve import load_policy
from pith.policy.values import AnyText, Lenient, Switch

_Tokens = Annotated[int, Meta(ge=0, description="a whole number of tokens")]


class _Budget(Lenient):
    reserve_tokens: _Tokens | None = None
    keep_recent_tokens: _Tokens | None = None


class _Compaction(_Budget):
    enabled: Switch | None = None
    model_overrides: dict[str, _Budget] = field(default_factory=dict)


class _PiFile(Lenient):
    compaction: _Compaction = field(default_factory=_Compaction)
    session_dir: AnyText | None = None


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
        ordinary = [file.compaction for file in self._pi_files]
        overrides = [own for c in ordinary if (own := c.model_overrides.get(model or ""))]
        values: dict[str, Any] = {
            name: value
            for layer in [*ordinary, *overrides]
            for name in PiSettings._fields
            if (value := getattr(layer, name, None)) is not None
        }
        return PiSettings(**values)

    @property
    def session_dir(self) -> str | None:
        return next(filter(None, [file.session_dir for file in reversed(self._pi_files)]), None)

    @cached_property
    def _pi_files(self) -> list[_PiFile]:
        found = []
        for scope in self.places.scopes:
            path = self.places.path(PI_SETTINGS, scope)
            try:
                if content := read_bytes(path):
                    found.append(validate(path, parse_object(path, content), _PiFile))
            except ConfigError as error:
                output.note(f"Pi's settings are ignored: {error}")
        return found
