"""A caller's own async function as the summarizer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pith.budgets import Limits
from pith.errors import SummaryError
from pith.loop.snapshot import Plan
from pith.session.messages import Usage
from pith.summarize.model import Answer, ModelUsed, Prompt, Reply, Request, Summarizer

Summarize = Callable[[str, str], Awaitable[str]]
"""From a system prompt and a user prompt to a model's reply."""


@dataclass(frozen=True)
class CallableSummarizer:
    summarize: Summarize | None
    limits: Limits
    model = ModelUsed()

    @property
    def usage(self) -> Usage:
        return Usage()  # The caller's function does not report any.

    async def connect(self, plan: Plan) -> Summarizer:
        return self

    async def ask(self, request: Request) -> Answer:
        assert self.summarize and isinstance(request, Prompt), "the style was checked"
        try:
            text: object = await self.summarize(request.system, request.user)
        except SummaryError:
            raise
        except Exception as error:
            raise SummaryError(f"the summarizer raised {error!r}") from error
        if not isinstance(text, str):
            raise SummaryError(f"the summarizer returned {type(text).__name__}, not a string")
        return Answer(text, [Reply(text)])
