"""One use of a slash command, and what all commands share."""

from dataclasses import dataclass
from pathlib import Path

from pith.errors import PithError
from pith.host.effects import PiSurroundings
from pith.host.protocol.services import WaitForIdle
from pith.host.session import PiSession
from pith.loop.events import Event
from pith.loop.runner import Runner
from pith.loop.situation import Situation
from pith.policy.files import merge, value_text
from pith.policy.policy import FIELDS


class UsageError(PithError):
    """Wrong arguments. The user gets the usage line, and nothing changes."""


@dataclass(frozen=True)
class CommandCall:
    session: PiSession
    pi: PiSurroundings
    text: str

    @property
    def runner(self) -> Runner:
        return self.pi.runner

    @property
    def words(self) -> list[str]:
        return self.text.split()

    async def observe(self) -> Situation:
        """Bring the control loop up to date."""
        situation = await self.session.situation()
        self.runner.send(Event(), situation)
        return situation

    async def wait_for_idle(self) -> None:
        await self.session.bridge.call(WaitForIdle())
        await self.session.refresh()

    def require_saving(self) -> None:
        if "saving" in self.session.hello.lost_parts:
            raise PithError("this Pi does not let Pith save a compaction; see /pith doctor")

    async def report_change(
        self, done: str, path: Path, *fields: str, model: str | None = None
    ) -> None:
        """After a save or a removal: what applies now, and any other file that decides it."""
        session = self.session
        await session.read_config()
        model = model or session.model_key
        policy = merge(session.files, model)
        if "threshold" in fields and not policy.enabled:
            fields += ("enabled",)
        applies = []
        for name in fields:
            source = policy.sources.get(name)
            decided = f" (decided by {source})" if source and source.path != path else ""
            applies.append(f"{FIELDS[name].key} {value_text(policy, name)}{decided}")
        text = f"{done} Now in effect for {model}: {'; '.join(applies)}."
        if session.memory.is_off:
            text += " Pith is off for this session, until /pith on."
        elif session.config_error:
            text += f" {session.config_complaint}"
        session.notifier.answer(text)


async def model_choices(session: PiSession) -> dict[str, str]:
    return {
        model.key: model.name for model in (await session.catalogue()).all if model.authenticated
    }
