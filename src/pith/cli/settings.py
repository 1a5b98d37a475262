"""What a command finds in the user's Pi: Pith's config, Pi's own settings, and the sessions."""

import json
import os
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pith.budgets import PiSettings
from pith.cli import output
from pith.errors import ConfigError, SessionError
from pith.policy.files import Files, has_project_files, load_policy, read_files
from pith.policy.places import PI_SETTINGS, Places, default_agent_dir
from pith.policy.policy import MODEL_CHOICE, PROMPT_NAME, Policy
from pith.policy.reading import is_on, merged, read_settings
from pith.recall.sessions import Listing, default_folder, list_sessions, sessions_of_folder

_BUDGET_NAMES = {"reserveTokens": "reserve_tokens", "keepRecentTokens": "keep_recent_tokens"}


class Settings:
    def __init__(self, *, project: bool) -> None:
        """With `project`, the files in the current folder's `.pi` count too."""
        self.places = Places(default_agent_dir(), Path.cwd() if project else None)
        self.default_root = self.places.agent_dir / "sessions"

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
        prompt, summarizer = flags.get("prompt"), flags.get("model")
        if prompt is not None and not re.fullmatch(f"(global|project)/{PROMPT_NAME}", prompt):
            raise ConfigError(f'--prompt is "{prompt}", but must be global/NAME or project/NAME')
        if summarizer is not None and not re.fullmatch(MODEL_CHOICE, summarizer):
            raise ConfigError(f'--model is "{summarizer}", but must be PROVIDER/ID or current')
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

    def find_session(self, name: str | None) -> Path:
        """`name` is a path, an id or the start of one. Without it, this is the folder's latest."""
        if name is None:
            if files := self._sessions_of(Path.cwd()).files:
                return files[0].path
            raise SessionError(f"Pi has no session for {Path.cwd()}; give a session's path or id")
        if os.path.lexists(name) or name.endswith(".jsonl") or re.search(r"[/\\]", name):
            return Path(name)
        root = self._session_dir or self.default_root
        files = list_sessions(root, is_deep=True, follows_links=True).files if name else []
        exact = [file for file in files if file.id == name]
        matches = exact[:1] or [file for file in files if file.id.startswith(name)]
        if not matches:
            raise SessionError(f'"{name}" is neither a file nor the id of a session in {root}')
        if len(matches) > 1:
            some = ", ".join(file.id for file in matches[:2])
            raise SessionError(f'{len(matches)} session ids start with "{name}", such as {some}')
        return matches[0].path

    def sessions_in(self, folder: Path) -> Listing:
        """The sessions that Pi ran in this folder, or else the session files under it."""
        if not (listing := self._sessions_of(folder)).files:
            listing = list_sessions(folder, is_deep=True, follows_links=True)
        if not listing.files:
            raise SessionError(f"{folder} holds no Pi session, and Pi has none that ran there")
        return listing

    def _sessions_of(self, project: Path) -> Listing:
        cwd = str(project.resolve())
        folder = self._session_dir or default_folder(self.default_root, cwd)
        return sessions_of_folder(list_sessions(folder, follows_links=True), cwd)

    @property
    def _session_dir(self) -> Path | None:
        name = os.environ.get("PI_CODING_AGENT_SESSION_DIR") or self._pi_settings.get("sessionDir")
        return Path(name).expanduser() if name and isinstance(name, str) else None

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
