"""A recorded session's models, as the user's Pi has them, and word of how their requests go."""

from pith.budgets import Limits
from pith.cli import output
from pith.cli.headless import HeadlessPi
from pith.errors import SummaryError
from pith.host.models import PiSummarizer, choose_model, look_up
from pith.host.protocol.events import Report, RequestEnded, RequestStarted
from pith.host.protocol.services import GetDefaults
from pith.loop.snapshot import Plan
from pith.policy.policy import CURRENT_MODEL
from pith.session.messages import Usage
from pith.summarize.model import Summarizer


class Models:
    def __init__(self, recorded: str | None, level: str | None) -> None:
        """The conversation's model and thinking level, where the session names them."""
        self._recorded, self._level = recorded, level
        self._pi = HeadlessPi(self._hear)
        self._progress = output.Progress()
        self._requests = 0
        self.usage = Usage()

    async def limits(self) -> Limits | None:
        """The conversation model's. A Pi that fails here fails `connect` too, under `onError`."""
        self._progress.show("Starting Pi", fleeting=True)
        try:
            model = await look_up(self._pi, self._recorded) if self._recorded else None
        except SummaryError:
            return None
        return model.limits if model else None

    async def connect(self, plan: Plan) -> Summarizer:
        policy, defaults = plan.policy, await self._pi.call(GetDefaults())
        current = self._recorded
        if policy.model == CURRENT_MODEL:
            current = await self._as_on_resuming(defaults.model)
        elif "model" not in policy.sources:
            await self._check_named(policy.model)
        model = await choose_model(self._pi, policy, current, self._level or defaults.level)
        return PiSummarizer(self._pi, plan.job.id, model)

    async def close(self) -> None:
        self._progress.end()
        await self._pi.close()

    async def _as_on_resuming(self, default: str | None) -> str:
        """The session's model, or Pi's default where that one cannot be used."""
        for key in filter(None, [self._recorded, default]):
            if (model := await look_up(self._pi, key)) and model.authenticated:
                if self._recorded not in (None, key):
                    output.note(f"Pi cannot use {self._recorded}, so its default, {key}, is asked.")
                return key
        raise SummaryError(
            "Pi has no model with credentials; log in to one in Pi, or use --style extractive"
        )

    async def _check_named(self, key: str) -> None:
        model = await look_up(self._pi, key)
        if not (model and model.authenticated):
            lacks = "credentials for" if model else "model"
            raise SummaryError(f"Pi has no {lacks} {key}; `pi --list-models` shows what it has")

    def _hear(self, report: Report) -> None:
        if isinstance(report, RequestStarted):
            self._requests += 1
            name = f"{report.request.provider}/{report.request.model}"
            self._progress.show(f"Summarizing with {name}, request {self._requests}")
        elif isinstance(report, RequestEnded):
            self.usage += report.reply.parsed.usage
