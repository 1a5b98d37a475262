"""What Pith's summaries have cost in one session, and how much of that was never used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pith.compaction.history import pith_details
from pith.compaction.jobs import JOB_NOTE, summary_in
from pith.session.branch import Branch
from pith.session.entries import UsageEntry


class Spending(NamedTuple):
    total: float
    unused: float


def spending_on_summaries(branch: Branch) -> Spending:
    costs: dict[str, float] = defaultdict(float)  # By job.
    bases: dict[str, str | None] = {}
    committed = []
    for entry in [entry for entry in branch.entries if isinstance(entry, UsageEntry)]:
        if entry.kind == "compaction" and entry.note.startswith(JOB_NOTE):
            costs[entry.note.removeprefix(JOB_NOTE)] += entry.usage.cost.total
    for compaction in branch.compactions:
        if details := pith_details(compaction):
            committed.append(job_id := str(details.get("id", compaction.id)))
            costs[job_id] += compaction.usage.cost.total if compaction.usage else 0
            bases[job_id] = str(details.get("extends", ""))
    for summary in filter(None, map(summary_in, branch.custom_entries)):
        bases[summary.id] = summary.extends
        # Pi before 1.8.0 has no `usage` entries, so only the stored summary holds its cost.
        costs.setdefault(summary.id, summary.usage.cost.total)
    used = used_jobs(committed, bases)
    return Spending(sum(costs.values()), sum(c for job, c in costs.items() if job not in used))


def used_jobs(committed: Iterable[str], bases: Mapping[str, str | None]) -> set[str]:
    """The committed jobs and all that they built on. `bases` names the job that each extended."""
    used: set[str] = set()
    job_id: str | None
    for job_id in committed:
        while job_id and job_id not in used:
            used.add(job_id)
            job_id = bases.get(job_id)
    return used
