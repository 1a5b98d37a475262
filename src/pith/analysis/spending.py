"""What Pith's summaries have cost in one session, and how much of that was never used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pith.session.branch import Branch
from pith.session.entries import UsageEntry
from pith.session.messages import Usage
from pith.session.stored import details_of
from pith.summarize.jobs import ASIDE_NOTE, JOB_NOTE, summary_in


class Spending(NamedTuple):
    total: float  # These dollars went to Pith's summaries.
    unused: float
    tokens: int  # Pith's summaries read and wrote so many.
    of_anyone: float  # This has the summaries of Pi and of other extensions too.


def spending_on_summaries(branch: Branch) -> Spending:
    """This is the one place that adds up what a session's summaries cost."""
    usages: dict[str, Usage] = defaultdict(Usage)  # The keys are the ids of jobs.
    bases: dict[str, str | None] = {}
    committed, others = [], 0.0
    for entry in [entry for entry in branch.entries if isinstance(entry, UsageEntry)]:
        if entry.kind == "compaction" and entry.note.startswith(JOB_NOTE):
            usages[entry.note.removeprefix(JOB_NOTE)] += entry.usage
        elif entry.kind == "compaction" and entry.note.startswith(ASIDE_NOTE):
            committed.append(entry.note)
            usages[entry.note] += entry.usage
    for compaction in branch.compactions:
        usage = compaction.usage or Usage()
        if (details := details_of(compaction)).is_piths:
            committed.append(job_id := details.id or compaction.id)
            usages[job_id] += usage
            bases[job_id] = details.extends
        else:
            others += usage.cost.total
    for summary in filter(None, map(summary_in, branch.custom_entries)):
        bases[summary.id] = summary.extends
        # Pi before 1.8.0 has no `usage` entries, so only the stored summary holds its cost.
        usages.setdefault(summary.id, summary.usage)
    used, total = used_jobs(committed, bases), sum(usages.values(), Usage())
    unused = sum(usage.cost.total for job_id, usage in usages.items() if job_id not in used)
    return Spending(total.cost.total, unused, total.context_tokens, total.cost.total + others)


def used_jobs(committed: Iterable[str], bases: Mapping[str, str | None]) -> set[str]:
    """The committed jobs and all that they built on. `bases` names the job that each extended."""
    used: set[str] = set()
    job_id: str | None
    for job_id in committed:
        while job_id and job_id not in used:
            used.add(job_id)
            job_id = bases.get(job_id)
    return used
