"""One running Pi session as the engine knows it: Pi's state, and the policy that applies now."""

from pathlib import Path
from typing import Any

import msgspec

from pith.compaction.budgets import Budgets
from pith.compaction.calls import RECALL_TOOL
from pith.compaction.compactor import Situation
from pith.errors import ConfigError
from pith.host.mirror import Mirror
from pith.host.prompt_cache import warm_request
from pith.host.protocol import Catalogue, Hello, Model, State, Trust
from pith.host.servers import share_local_server
from pith.host.summarizer import look_up
from pith.host.verdict import store_verdict
from pith.host.voice import Voice
from pith.host.wire import Wire
from pith.policy.files import Files, has_project_files, read_files
from pith.policy.places import Places
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.policy.resolve import load_policy


class Live:
    state: State
    files: Files
    policy: Policy  # The defaults while there is no config, or an invalid one.

    def __init__(self, wire: Wire, hello: Hello) -> None:
        self.wire, self.hello, self.memory = wire, hello, hello.memory
        self.voice = Voice(wire, self.memory)
        self.mirror = Mirror(wire, hello)
        self.config_error: str | None = None
        self._cwd = Path(hello.cwd)
        self._places = Places(Path(hello.agent_dir).absolute())
        self._trusted: bool | None = None
        self._summarizer_urls: dict[str, str] = {}
        self._complaints: list[str] = []
        self._verdict: tuple[Places, bool] | None = None

    @property
    def is_active(self) -> bool:
        """Whether Pith compacts, as opposed to stock Pi."""
        return (self.files.has_config or self.config_error is not None) and not self.memory.stock

    @property
    def is_automatic(self) -> bool:
        """Whether Pith may start a compaction by itself. Pi's own switch wins."""
        switched_on = self.policy.enabled and self.state.compaction.enabled
        return self.is_active and self.config_error is None and switched_on

    @property
    def budgets(self) -> Budgets:
        """As far as they can be told without the session."""
        return Budgets.of(self.policy, self.state.limits, self.state.settings)

    @property
    def model_key(self) -> str | None:
        return self.state.model.key if self.state.model else None

    @property
    def has_recall(self) -> bool:
        return RECALL_TOOL in self.state.tools

    async def update(self, state: dict[str, Any]) -> None:
        self.state = msgspec.convert(state, State)
        self.mirror.update(self.state)
        await self.read_config()

    async def pull(self) -> None:
        """Catch up after a wait, during which anything may have changed."""
        await self.update(await self.wire.call("state"))

    def forget_lookups(self) -> None:
        """Trust and the model catalogue are looked up once a run, not at every turn."""
        self._trusted = None
        self._summarizer_urls.clear()

    async def read_config(self) -> None:
        has_project = has_project_files(self._cwd)
        places = await self.places() if has_project else self._places
        if has_project and not places.project:
            folder = self._cwd / ".pi"
            self.voice.once(
                f"Pith ignores the compaction settings in {folder}. /trust enables them."
            )
        self.files = read_files(places)
        try:
            self.policy, self.config_error = load_policy(self.files, self.model_key), None
        except ConfigError as error:
            self.policy, self.config_error = Policy(), str(error)
        self._complain()
        forbids = self.is_active and (self.policy.on_error == "cancel" or not self.policy.enabled)
        self.memory.forbids_fallback = forbids
        if not self.memory.stock and self._verdict != (places, forbids):
            self._verdict = places, forbids
            store_verdict(places, self.hello.cwd, forbids)

    async def places(self) -> Places:
        """With the project, if someone decided to trust it."""
        if self._trusted is None:
            self._trusted = msgspec.convert(await self.wire.call("trust"), Trust).was_decided
        return Places(self._places.agent_dir, self._cwd) if self._trusted else self._places

    async def catalogue(self) -> Catalogue:
        return msgspec.convert(await self.wire.call("models"), Catalogue)

    async def situation(self, *, exiting: bool = False) -> Situation:
        background = await self._works_in_background()
        branch, state = await self.mirror.branch(), self.state
        fixed = branch.overhead_tokens(), branch.summary_tokens()
        budgets = Budgets.of(self.policy, state.limits, state.settings, *fixed)
        warm = warm_request(state, self.policy, self.memory, branch)
        return Situation(branch, self.policy, budgets, background, exiting, warm)

    @property
    def config_complaint(self) -> str:
        return f"Pith cancels compaction until this is fixed: {self.config_error}"

    def _complain(self) -> None:
        """Say each thing that is wrong with the files once, for as long as it stays wrong."""
        warnings = [f"Pith: {warning}" for warning in self.files.warnings]
        errors = [self.config_complaint] if self.config_error else []
        for text in set(self._complaints).difference(warnings, errors):
            self.voice.forget(text)
        self._complaints = warnings + errors
        for text in self._complaints:
            self.voice.once(text, "error" if text in errors else "warning")
        if self.policy.threshold and not self.state.compaction.enabled:
            self.voice.once(
                "Pith's threshold has no effect while Pi's auto-compaction is off. "
                "Turn it on in /settings."
            )

    async def _works_in_background(self) -> bool:
        policy, model = self.policy, self.state.model
        if policy.style == "extractive" or self.memory.one_request_at_a_time:
            return False
        if policy.background != "auto" or model is None:
            return policy.background is True
        return not share_local_server(model.base_url, await self._summarizer_url(model))

    async def _summarizer_url(self, conversation: Model) -> str:
        key = self.policy.model
        if key != CURRENT_MODEL and key not in self._summarizer_urls:
            found = await look_up(self.wire, key)
            self._summarizer_urls[key] = found.base_url if found else ""
        return self._summarizer_urls.get(key, conversation.base_url)
