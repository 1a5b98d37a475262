"""The reports on recorded sessions and on the log: `pith inspect`, `stats` and `advise`."""

import json
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import msgspec

from pith.analysis import savings
from pith.analysis.advice import CLEAR_SAVING, HEAVY_REREAD_TOKENS, Advice, Row
from pith.analysis.recording import Recording, recording_of
from pith.analysis.stats import Saving, Totals, stats_of
from pith.analysis.timeline import Timeline, timeline
from pith.cli import output
from pith.cli.output import heading, one_line, paragraphs, show, table
from pith.cli.settings import Settings
from pith.display import counted, date_text, dollars, duration, short_tokens
from pith.errors import SessionError
from pith.loop.cost import REREAD_TOKENS
from pith.session.branch import Branch
from pith.session.entries import Entry
from pith.session.file import read_session

_UNKNOWN = "-"
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_PLOT_ROWS = 10
_LISTED = 10  # A list of contents or of models has at most so many rows.
_NOTICEABLE = 0.03  # A smaller share of a bill is within the replay's own error.


def _read(path: Path) -> Branch:
    damaged: list[int] = []
    branch = read_session(path, damaged).branch()
    if damaged:
        output.note(f"{path}, line {damaged[0]}, is damaged, so the figures may lack some history.")
    return branch


def inspect(path: Path, *, as_json: bool) -> None:
    found = timeline(_read(path))
    if as_json:
        output.show_json({"session": str(path), **msgspec.to_builtins(found)})
        return
    counts = counted(len(found.requests), "request"), counted(len(found.compactions), "compaction")
    facts = [found.model, *counts, dollars(found.cost) if found.cost else None]
    show(one_line(str(path)))
    paragraphs(" · ".join(filter(None, facts)))
    if found.requests:
        heading(f"Context at each request{', ▼ compaction' if found.compactions else ''}")
        show("\n".join(map(str.rstrip, _plot(found, output.width() - 8))))
    if found.contents:
        heading(f"In the context now: {short_tokens(found.tokens)} tokens")
        shares = [(share.kind[:40], share.tokens) for share in found.contents[:_LISTED]]
        if rest := sum(share.tokens for share in found.contents[_LISTED:]):
            shares.append(("everything else", rest))
        for kind, size in shares:
            show(f"{short_tokens(size):>7} {size / max(found.tokens, 1):4.0%}  {one_line(kind)}")
    if found.compactions:
        heading(f"Compactions ({_UNKNOWN} was not recorded)")
        rows = [
            {
                "when": _local_time(each.timestamp),
                "cause": each.cause or _UNKNOWN,
                "style": each.style or "extension's",
                "model": each.model or _UNKNOWN,
                "before": short_tokens(each.tokens_before),
                "after": short_tokens(each.tokens_after),
                "summary": short_tokens(each.summary_tokens),
                "cost": _UNKNOWN if each.cost is None else dollars(each.cost),
                "waited": _UNKNOWN if each.waited_ms is None else duration(each.waited_ms),
            }
            for each in found.compactions
        ]
        table(rows, texts=4, optional=["model", "when", "style", "summary"])


def _plot(found: Timeline, width: int) -> Iterator[str]:
    """A column shows the largest of its requests, so that no peak is lost."""
    sizes = [request.tokens for request in found.requests]
    starts = [column * len(sizes) // width for column in range(width + 1)]
    columns = [max(sizes[a : max(b, a + 1)]) for a, b in pairwise(starts)]
    row_tokens = max(*columns, 1) / _PLOT_ROWS
    marked = {min(math.ceil(c.request * width / len(sizes)), width - 1) for c in found.compactions}
    yield " " * 8 + "".join("▼" if column in marked else " " for column in range(width))
    for row in reversed(range(_PLOT_ROWS)):
        axis = f"{short_tokens((row + 1) * row_tokens)}┤" if row % 5 == 4 else "│"
        heights = (round(8 * (tokens / row_tokens - row)) for tokens in columns)
        yield axis.rjust(8) + "".join(_EIGHTHS[min(max(height, 0), 8)] for height in heights)
    yield "0└".rjust(8) + "─" * width
    first, last = (_local_time(found.requests[index].timestamp) for index in (0, -1))
    yield f"{' ' * 8}{first} {last.rjust(width - len(first) - 1)}"


def _local_time(timestamp: str) -> str:
    return date_text(Entry(timestamp=timestamp).seconds) or _UNKNOWN


def stats(logs: list[Path], days: int | None, *, as_json: bool) -> None:
    """The last of `logs` is the present one."""
    since = (datetime.now(UTC) - timedelta(days=days)).isoformat() if days else ""
    texts = [path.read_text("utf-8", "replace") for path in logs if path.is_file()]
    found = stats_of("\n".join(texts).split("\n"), _branch_in, since)
    if as_json:
        output.show_json(found)
        return
    if not (found.first and found.last):
        period = f" in the last {counted(days, 'day')}" if days else ""
        show(f"No compaction was logged{period} in {logs[-1]}")
        return
    period = f"{_local_time(found.first)} to {_local_time(found.last)}"
    paragraphs(f"{counted(found.totals.attempts, 'attempt')}, {period}")
    paragraphs(*_totals(found.totals, found.saving), bullet="- ")
    heading("By style and model")
    rows = [
        {
            "style": group.style or _UNKNOWN,
            "model": group.model or _UNKNOWN,
            "committed": f"{group.totals.outcomes.get('success', 0)}/{group.totals.attempts}",
            "median wait": duration(wait.median) if (wait := group.totals.waited_ms) else _UNKNOWN,
            "cost": _usage(group.totals),
        }
        for group in found.groups
    ]
    table(rows, texts=2)
    if found.failures:
        heading("Latest failures")
    for failure in found.failures:
        text = f"{failure.message[:300]}{' (fell back)' if failure.fallback else ''}"
        when = _local_time(failure.timestamp)
        paragraphs(f"{when} {failure.model or _UNKNOWN}: {text}", bullet="- ")


def _branch_in(file: str) -> Branch | None:
    try:
        return _read(Path(file)) if Path(file).is_file() else None
    except (SessionError, OSError):
        return None


def _usage(totals: Totals) -> str:
    known = dollars(totals.cost) if totals.cost else f"{short_tokens(totals.tokens)} tokens"
    if totals.attempts_with_unknown_usage:
        return f"at least {known}" if totals.cost or totals.tokens else "unknown"
    return known


def _totals(totals: Totals, saving: Saving) -> Iterator[str]:
    yield f"Spent on summaries: {_usage(totals)}{savings.unused_text(totals.unused_cost)}."
    if count := totals.attempts_with_unknown_usage:
        yield f"Usage is unknown for {counted(count, 'attempt')}, cut off or still running."
    if saving.estimate is None:
        yield "No session has an estimate of what Pith saved."
    else:
        yield f"{savings.saving_text(saving.estimate)}, in {counted(saving.sessions, 'session')}."
    if count := saving.missing_sessions:
        yield f"{counted(count, 'session')} could not be read."
    if count := saving.attempts_without_session:
        yield f"The log names no session for {counted(count, 'attempt')}."
    for name, counts in (("Outcomes", totals.outcomes), ("Causes", totals.causes)):
        yield f"{name}: {', '.join(f'{key} {n}' for key, n in counts.items()) or _UNKNOWN}"
    for name, spread in (("Waited", totals.waited_ms), ("Summarizing", totals.duration_ms)):
        if spread:
            times = msgspec.structs.asdict(spread).items()
            yield f"{name}: {', '.join(f'{key} {duration(ms)}' for key, ms in times)}"


def recordings(names: list[str], settings: Settings) -> dict[str, Recording]:
    """What `advise` replays. A file counts once, however often it or its folder was named."""
    paths = [] if names else [settings.find_session(None)]
    for name in names:
        if name and Path(name).is_dir():
            paths += [file.path for file in settings.sessions_in(Path(name)).files]
        else:
            paths.append(settings.find_session(name))
    paths, found = list({path.resolve(): path for path in paths}.values()), {}
    with output.Progress() as progress:
        for number, path in enumerate(paths, 1):
            progress.show(f"Reading session {number} of {len(paths)}", fleeting=True)
            try:
                if recording := recording_of(_read(path)):
                    found[str(path)] = recording
            except SessionError as error:
                if len(paths) == 1 or not path.is_file():
                    raise
                output.note(f"Left out {path}: {error}")
    if not found:
        raise SessionError("there is nothing to replay: no model has answered in these sessions")
    return found


def show_advice(advice: Advice, config_path: Path) -> None:
    """What was paid, what would have been, what to set, and how sure that is."""
    show(f"Replayed {counted(advice.sessions, 'session')}, {counted(advice.requests, 'request')}")
    paragraphs(*map(str, advice.models[:_LISTED]), bullet="- ")
    show()
    if not advice.paid:
        paragraphs("These requests have no price, so there is no money to save. Try --prices.")
        return
    paragraphs(" ".join(_comparison(advice)), "")
    if reason := _reason_to_set_nothing(advice):
        paragraphs(f"{reason}, so there is nothing to set.")
    else:
        show(f"Set this in {config_path}:\n{json.dumps(advice.config, indent=2)}")
        for place in advice.overriding:
            show(f"Remove the threshold in {place}.")
        if advice.current is None:
            paragraphs("Switch automatic compaction on in Pi's /settings, and with auto.enabled.")
    paragraphs("", " ".join(_doubts(advice)))


def _differs(cost: float, other: float) -> bool:
    return abs(cost - other) > _NOTICEABLE * other


def _comparison(advice: Advice) -> Iterator[str]:
    own, best = advice.current, advice.recommended
    if not advice.is_subscription:
        count = counted(advice.recorded_compactions, "compaction")
        yield f"At these prices you paid {dollars(advice.paid)}, with {count}."
        if not math.isclose(advice.paid, advice.billed, rel_tol=0.001):
            yield f"Pi recorded {dollars(advice.billed)}."
        if own and not advice.is_configured and _differs(own.cost, advice.paid):
            yield f"Replayed under your present config, that is about {dollars(own.cost)}."
    yield "With the recommended policy"
    if best.threshold_tokens:
        yield f"and a threshold of {short_tokens(best.threshold_tokens)}"
    yield f"{_outcome(advice, best.cost)}, with {counted(best.compactions, 'compaction')}."


def _outcome(advice: Advice, cost: float) -> str:
    change, differs = cost / advice.paid - 1, _differs(cost, advice.paid)
    share = f"{abs(change):.0%} {'less' if change < 0 else 'more'}"
    if advice.is_subscription:
        return f"you would have used about {share if differs else 'as much'} of your subscription"
    return f"you would have paid about {f'{dollars(cost)} ({share})' if differs else 'the same'}"


def _reason_to_set_nothing(advice: Advice) -> str | None:
    own, best = advice.current, advice.recommended
    if advice.is_configured:
        return "Your config already says that"
    if own and best.cost >= (1 - _NOTICEABLE) * own.cost:
        return "That is no cheaper than your config"
    is_dearer = best.cost > (1 + _NOTICEABLE) * advice.paid
    return "That is dearer than what you did" if is_dearer else None


def _doubts(advice: Advice) -> Iterator[str]:
    yield "This is an estimate."
    if advice.recommended.compactions:
        yield (
            "A replay cannot see the agent read files again after a compaction, so it allows "
            f"{short_tokens(REREAD_TOKENS)} tokens each time. At "
            f"{short_tokens(HEAVY_REREAD_TOKENS)} "
            f"{_outcome(advice, advice.cost_with_heavy_rereading)}."
        )
    if (error := abs(_error(advice))) > _NOTICEABLE:
        yield f"The cost model is {error:.0%} off for what really happened."
    yield "--table compares other settings."


def _error(advice: Advice) -> float:
    """The share by which the replay of what really happened exceeds the recorded tokens' cost."""
    recorded = sum(check.recorded for check in advice.checks)
    return sum(c.predicted_with_misses for c in advice.checks) / recorded - 1 if recorded else 0


def show_comparison(advice: Advice) -> None:
    """What `--table` adds: every row, the check of the cost model, and the assumptions."""
    heading("Your config, then the others from dearest to cheapest")
    best, ordered = advice.recommended, sorted(advice.rows, key=lambda row: -row.cost)
    rows = [_cells("your config", advice.current)] if advice.current else []
    rows += [_cells(f"{row.style} {_mark(row, best)}", row) for row in ordered]
    table(rows, texts=2, optional=["output", "summaries", "writes", "reads", "waited"])
    paragraphs(
        "* is recommended. Stock Pi is native at Pi's line. † is cheaper, but keeps less. "
        f"‡ is cheaper by under {CLEAR_SAVING:.0%}, which a replay cannot be sure of."
    )
    if recorded := sum(check.recorded for check in advice.checks):
        blind = sum(check.predicted for check in advice.checks) / recorded - 1
        misses = sum(check.unforeseen_misses for check in advice.checks)
        heading("The cost model against the recorded tokens")
        paragraphs(
            f"The replay, which knows where the cache was missed, is {_error(advice):+z.0%} off. "
            f"From sizes, times and prices alone it would be {blind:+z.0%} off. "
            f"Cache misses that no pause or compaction explains: {misses:,}."
        )
    for title, texts in (("Assumed", advice.assumptions), ("Not modelled", advice.not_modelled)):
        heading(title)
        paragraphs(*texts, bullet="- ")


def _mark(row: Row, best: Row) -> str:
    """A row that is cheaper than the recommended one says why it was passed over."""
    if round(row.cost, 2) < round(best.cost, 2):
        return "‡" if row.style == best.style else "†"
    return "*" if row is best else ""


def _cells(name: str, row: Row) -> dict[str, str]:
    threshold = short_tokens(row.threshold_tokens) if row.threshold_tokens else ""
    moments = filter(None, [threshold, "saveCost" if row.save_cost else ""])
    return {
        "style": name,
        "compacts at": ", ".join(moments) or "Pi's line",
        "cost": dollars(row.cost),
        "reads": dollars(row.cache_reads),
        "writes": dollars(row.cache_writes),
        "output": dollars(row.output),
        "summaries": dollars(row.summaries),
        "compactions": f"{row.compactions:,}",
        "waited": f"{row.waited_seconds:,.0f} s",
    }
