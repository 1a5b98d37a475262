"""One running Pi session as the engine knows it: Pi's state, the policy and the way to the user."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from pith.checkpoint.calls import RECALL_TOOL
from pith.display import printable
from pith.errors import ConfigError
from pith.host.cache import SessionCache
from pith.host.connection import Connection
from pith.host.models import look_up
from pith.host.protocol import EngineMemory, Model, PiState, services
from pith.host.protocol.events import Hello
from pith.host.servers import can_fork, sent_request, share_own_server, traits_of
from pith.loop.assembly import Compaction, assemble
from pith.loop.cost import Prices
from pith.loop.events import Withdrawn
from pith.loop.runner import Runner
from pith.loop.situation import Situation
from pith.loop.snapshot import Setup
from pith.loop.state import Offered
from pith.policy.files import Files, has_project_files, load_policy, read_files
from pith.policy.places import Places
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.policy.reading import parse_object, read_bytes
from pith.policy.writing import write_json
from pith.session.branch import Branch
from pith.summarize.providers import Traits


class PiSession:
    state: PiState
    files: Files
    policy: Policy  # It has the defaults while there is no config, or an invalid one.
    setup: Setup  # It is whole only once `situation` has looked the summarizer and the session up.

    def __init__(self, bridge: Connection, hello: Hello, show: Callable[[], None]) -> None:
        self.bridge, self.hello, self.memory = bridge, hello, hello.memory
        self.notifier = Notifier(bridge, self.memory)
        self.cache = SessionCache(bridge, hello)
        self.config_error: str | None = None
        self.progress: str | None = None
        self.catching_up = asyncio.Lock()
        self.linked_size = -1  # The list of linked sessions was so long at the last look.
        self.show = show  # It brings the bridge's view up to date.
        self._cwd = Path(hello.cwd)
        self.home = Places(Path(hello.agent_dir).absolute())  # These leave the project out.
        self._trusted: bool | None = None
        self._summarizers: dict[str, Model | None] = {}
        self._verdict: tuple[Places, bool] | None = None

    @property
    def is_active(self) -> bool:
        """Whether Pith compacts, as opposed to stock Pi."""
        return (self.files.has_config or self.config_error is not None) and not self.memory.is_off

    @property
    def forbids_fallback(self) -> bool:
        return self.is_active and (self.policy.on_error == "cancel" or not self.policy.enabled)

    def _setup(self) -> Setup:
        state, policy, model = self.state, self.policy, self.state.answering
        summarizer = self._summarizers.get(policy.model, model)
        pauses = self.cache.warm_pauses
        traits = traits_of(model, pauses.get(model.key, 0)) if model else Traits()
        loses_cache = traits.drops_run_thinking and state.thinking_level != "off"
        return Setup(
            policy=policy,
            limits=state.limits,
            pi_settings=state.settings,
            model_key=model.key if model else None,
            prices=model.cost if model else Prices(),
            summarizer_prices=summarizer.cost if summarizer else Prices(),
            summarizer_is_metered=not (summarizer and summarizer.is_subscription),
            lifetime=traits.lifetime,
            can_fork=model is not None and can_fork(model, policy, state.thinking_level),
            forks_only_short_runs=loses_cache,
            shares_own_server=bool(model and summarizer and share_own_server(model, summarizer)),
            can_save="saving" not in self.hello.lost_parts,
            has_request_filter=state.has_request_filter,
            has_recall=RECALL_TOOL in state.tools,
            is_headless=self.hello.is_headless,
            pi_retries=state.retries,
            mode="stock" if not self.is_active else "invalid" if self.config_error else "on",
        )

    @property
    def model_key(self) -> str | None:
        return self.state.model.key if self.state.model else None

    async def update(self, state: PiState) -> None:
        self.state = state
        self.cache.update(self.state)
        await self.read_config()

    async def refresh(self) -> None:
        """Catch up after a wait, during which anything may have changed."""
        await self.update(await self.bridge.call(services.GetState()))

    async def commit(self, compaction: Compaction) -> bool:
        """Save a compaction now. That fails if Pi is busy, or the session has changed."""
        before = self.cache.current().compaction
        await self.bridge.call(services.Commit(self.state.leaf_id, compaction))
        await self.refresh()
        return (await self.cache.branch()).compaction is not before

    async def commit_offer(self, runner: Runner, offer: Offered) -> bool:
        """The loop is told how it went."""
        await self.refresh()
        situation = await self.situation()
        if runner.state.offer is not offer:  # Another event has settled it meanwhile.
            return False
        compaction = situation.holds(offer) and assemble(situation.branch, situation.sizes, offer)
        is_saved = bool(compaction and await self.commit(compaction))
        if runner.state.offer is offer:
            runner.send(Withdrawn(), await self.situation())
        return is_saved

    def show_progress(self, text: str | None) -> None:
        """Show a line about work that the user waits for, and can end with Escape."""
        self.progress = text
        self.show()

    def forget_lookups(self) -> None:
        """Trust and the model catalogue are looked up once a run, not at every turn."""
        self._trusted = None
        self._summarizers.clear()

    async def read_config(self) -> None:
        has_project = has_project_files(self._cwd)
        places = await self.places() if has_project else self.home
        if has_project and not places.project:
            text = f"Pith ignores the compaction settings in {self._cwd / '.pi'}."
            self.notifier.say_once(f"{text} /trust enables them.")
        self.files = read_files(places)
        try:
            self.policy, self.config_error = load_policy(self.files, self.model_key), None
        except ConfigError as error:
            self.policy, self.config_error = Policy(), str(error)
        self.setup = self._setup()
        self._complain()
        if not self.memory.is_off and self._verdict != (places, self.forbids_fallback):
            self._verdict = places, self.forbids_fallback
            _store_verdict(places, self.hello.cwd, self.forbids_fallback)

    async def places(self) -> Places:
        """With the project, if someone decided to trust it."""
        if self._trusted is None:
            self._trusted = (await self.bridge.call(services.GetTrust())).was_decided
        return Places(self.home.agent_dir, self._cwd) if self._trusted else self.home

    async def catalogue(self) -> services.Catalogue:
        return await self.bridge.call(services.GetModels())

    async def situation(self) -> Situation:
        key = self.policy.model
        if key != CURRENT_MODEL and key not in self._summarizers:
            self._summarizers[key] = await look_up(self.bridge, key)
        branch = await self.cache.branch()
        self.setup = self._setup()
        return Situation(branch, self.setup, sent_request(self.state, branch))

    def unread(self, tokens: int = 0) -> Situation:
        """As much as can be told without waiting for the session to be read."""
        return Situation(Branch(), self.setup, unread_tokens=tokens)

    @property
    def config_complaint(self) -> str:
        return f"Pith cancels compaction until this is fixed: {self.config_error}"

    def _complain(self) -> None:
        """Say each thing that is wrong with the config once, for as long as it stays wrong."""
        said, self.memory.complaints = self.memory.complaints, list(self._complaints())
        for text in self.memory.complaints:
            if text not in said:
                self.notifier.say(text, "error" if text == self.config_complaint else "warning")

    def _complaints(self) -> Iterator[str]:
        yield from (f"Pith: {warning}" for warning in dict.fromkeys(self.files.warnings))
        if self.config_error:
            yield self.config_complaint
        threshold = self.policy.threshold
        if threshold and threshold.unit == "tokens" and threshold.value < 100:
            yield (
                f"Pith's threshold is {threshold}, in {self.policy.sources['threshold']}. "
                f'Did you mean {threshold.value:g}%? That is "thresholdPercent".'
            )
        if threshold and not self.state.settings.enabled:
            yield "Pith's threshold has no effect while Pi's auto-compaction is off in /settings."


def _store_verdict(places: Places, cwd: str, forbids_fallback: bool) -> None:
    """If the engine cannot start, the bridge must know whether Pi may compact instead.

    The key is the folder if a project's files count there, and else "".
    No file is made just to say that Pi may compact, since that is what the bridge assumes.
    """
    path = places.state_dir / "verdict.json"
    with suppress(ConfigError):  # It is only for later sessions. This one's bridge knows it.
        stored = parse_object(path, read_bytes(path) or b"{}")
        verdicts = {key: value for key, value in stored.items() if key != cwd}
        verdicts[cwd if places.project else ""] = forbids_fallback
        if verdicts != stored and (stored or forbids_fallback):
            write_json(path, verdicts)


class Notifier:
    """Messages to the session's user."""

    def __init__(self, bridge: Connection, memory: EngineMemory) -> None:
        self._bridge, self._memory = bridge, memory

    def say(self, text: str, level: services.Level = "info") -> None:
        """With no UI, warnings and errors go to stderr and the rest is not shown."""
        self._bridge.tell(services.Notify(printable(text), level, level != "info"))

    def say_after_redraw(self, text: str, *, is_answer: bool = False) -> None:
        """For after a compaction entry is saved, when Pi clears its screen."""
        self._bridge.tell(services.Notify(printable(text), "info", is_answer, after_redraw=True))

    def answer(self, text: str) -> None:
        """A command's output, which is shown in every mode."""
        self._bridge.tell(services.Notify(printable(text), "info", stderr=True))

    def say_once(self, text: str, *, topic: str = "", after_redraw: bool = False) -> None:
        """Warn, unless this text, or another on the same topic, has been said in this session."""
        if (key := topic or text) not in self._memory.said_once:
            self._memory.said_once.append(key)
            self._bridge.tell(services.Notify(printable(text), "warning", True, after_redraw))
