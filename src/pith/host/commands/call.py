"""One use of a slash command, and what all commands share."""

from dataclasses import dataclass
from pathlib import Path

from pith.errors import PithError
from pith.host.conductor import Conductor
from pith.host.live import Live
from pith.policy.describe import value_text
from pith.policy.policy import FIELDS
from pith.policy.resolve import merge


class UsageError(PithError):
    """Wrong arguments. The user gets the usage line, and nothing changes."""


@dataclass(frozen=True)
class CommandCall:
    live: Live
    conductor: Conductor
    text: str

    @property
    def words(self) -> list[str]:
        return self.text.split()

    async def wait_for_idle(self) -> None:
        await self.live.wire.call("idle")
        await self.live.pull()

    async def report_change(
        self, done: str, path: Path, *fields: str, model: str | None = None
    ) -> None:
        """After a save or a removal: what applies now, and any other file that decides it."""
        live = self.live
        await live.read_config()
        model = model or live.model_key
        policy = merge(live.files, model)
        if "threshold" in fields and not policy.enabled:
            fields += ("enabled",)
        applies = []
        for name in fields:
            source = policy.sources.get(name)
            decided = f" (decided by {source})" if source and source.path != path else ""
            applies.append(f"{FIELDS[name].key} {value_text(policy, name)}{decided}")
        text = f"{done} Now in effect for {model}: {'; '.join(applies)}."
        if live.memory.stock:
            text += " Pith is off for this session, until /cpt."
        elif live.config_error:
            text += f" {live.config_complaint}"
        live.voice.answer(text)


async def model_choices(live: Live) -> dict[str, str]:
    return {model.key: model.name for model in (await live.catalogue()).all if model.authenticated}
