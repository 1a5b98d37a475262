"""What checkpoints keep, what the summarizer is sent, and what recall finds, on recorded sessions.

    python bench/retention.py [--every TOKENS] SESSION...

Each session is cut every 40,000 tokens, keeping a tail of 20,000. A term is a file name, or an
identifier of two or more parts, at least 6 characters long. It is needed if it is in the dropped
history, is not in the tail, and is in the path, command or pattern of one of the next 50 tool
calls. Terms are found here by rules of their own, not by the ledger's.
"""

import argparse
import json
import random
import re
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from pith.compaction.digest import digest
from pith.compaction.ledger import Ledger
from pith.compaction.ledger.calls import argument_text
from pith.compaction.ledger.speech import split_skill
from pith.compaction.recall import search
from pith.session.branch import Branch, Item
from pith.session.cuts import pi_cut
from pith.session.entries import CompactionEntry
from pith.session.file import read_records, read_session
from pith.session.messages import AssistantMessage, BashExecution, ContentMessage, UserMessage
from pith.session.tokens import count_tokens

PI_MODULES = Path(__file__).parents[1] / "tests/rig/npm/current/node_modules"
EVERY_TOKENS = 40_000
TAIL_TOKENS = 20_000
NEXT_CALLS = 50
INSTRUCTION_TOKENS = 500
QUERIES = 100
FILLER = "The work goes on as planned, and the next step follows from the last. " * 114

FILE_NAME = re.compile(
    r"[\w-]+(?:\.[\w-]+)*\.(?:[cm]?[jt]sx?|py|md|jsonl?|sh|toml|ya?ml|txt|rs|go)\b"
)
IDENTIFIER = re.compile(r"\b(?:[A-Za-z][a-z0-9]+(?:[A-Z][a-z0-9]*)+|[^\W_]+(?:_[^\W_]+)+)\b", re.A)

# Reads lists of messages, and prints the length of what Pi would send of each.
SERIALIZE = """
import { json } from "node:stream/consumers";
import { convertToLlm, serializeConversation } from "@earendil-works/pi-coding-agent";
const spans = await json(process.stdin);
console.log(JSON.stringify(spans.map((span) => serializeConversation(convertToLlm(span)).length)));
"""


class Style(NamedTuple):
    cap_tokens: int
    narrative: str | None


STYLES = {
    "extractive, 8,000": Style(8000, None),
    "extractive, 3,000": Style(3000, None),
    "pith, 8,000": Style(8000, FILLER),
}


class Cut(NamedTuple):
    branch: Branch  # As it was at the time of the cut.
    first_kept: int
    needed: set[str]


@dataclass
class Figures:
    """Counts for one session."""

    cuts: int = 0
    needed: int = 0
    held: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STYLES, 0))
    user_messages: int = 0
    verbatim: int = 0
    digest_tokens: int = 0
    stock_tokens: int = 0
    found: list[bool] = field(default_factory=list)
    recall_ms: list[float] = field(default_factory=list)
    checkpoint_ms: list[float] = field(default_factory=list)


def measure(paths: Iterable[Path], every_tokens: int = EVERY_TOKENS) -> dict[str, float]:
    """The headline figures over all sessions, by name. Shares are in percent."""
    return summarize([measure_session(path, every_tokens) for path in paths])


def summarize(sessions: Sequence[Figures]) -> dict[str, float]:
    """Retention is averaged over sessions; the rest is summed. What has no sample is left out."""
    figures = {
        "cuts": sum(s.cuts for s in sessions),
        "needed terms": sum(s.needed for s in sessions),
    }
    result: dict[str, float] = dict(figures)
    if scored := [s for s in sessions if s.needed]:
        for name in STYLES:
            result[f"kept by {name} (%)"] = mean(100 * s.held[name] / s.needed for s in scored)
    if messages := sum(s.user_messages for s in sessions):
        result["user messages verbatim (%)"] = 100 * sum(s.verbatim for s in sessions) / messages
    if stock := sum(s.stock_tokens for s in sessions):
        result["sent, of stock Pi's (%)"] = 100 * sum(s.digest_tokens for s in sessions) / stock
    if found := [hit for s in sessions for hit in s.found]:
        result["recalled in the top five (%)"] = 100 * mean(found)
        result["recall, median (ms)"] = median(ms for s in sessions for ms in s.recall_ms)
    if times := [ms for s in sessions for ms in s.checkpoint_ms]:
        result["warm checkpoint, median (ms)"] = median(times)
    return result


def measure_session(path: Path, every_tokens: int = EVERY_TOKENS) -> Figures:
    recorded = read_session(path).branch()
    # The recording's own compactions are taken out, so that the cuts here are the only ones.
    entries = [entry for entry in recorded.entries if not isinstance(entry, CompactionEntry)]
    whole = Branch(entries, recorded.cwd)
    figures = Figures()
    ledger = Ledger()
    for cut in cuts(whole, every_tokens):
        _measure_checkpoints(figures, ledger, cut, _recorded_summary(recorded, cut))
    # Requests do not overlap, so their cuts are never closer than usual.
    ends = [cut.first_kept for cut in cuts(whole, max(every_tokens, EVERY_TOKENS))]
    _measure_requests(figures, path, whole, ends)
    _measure_recall(figures, whole)
    return figures


def cuts(whole: Branch, every_tokens: int) -> Iterator[Cut]:
    tokens, due = 0, max(every_tokens, EVERY_TOKENS)
    for position in range(len(whole)):
        if tokens >= due and isinstance(whole.message(position), AssistantMessage):
            due = tokens + every_tokens
            branch = Branch(whole.entries[:position], whole.cwd)
            if cut := pi_cut(branch, TAIL_TOKENS):
                wanted = terms(_next_arguments(whole.history(position)))
                dropped = terms(map(_text, branch.history(0, cut.first_kept)))
                tail = terms(map(_text, branch.history(cut.first_kept)))
                yield Cut(branch, cut.first_kept, wanted & dropped - tail)
        tokens += whole.size(position).pi_tokens


def terms(texts: Iterable[str]) -> set[str]:
    words = " ".join(set(" ".join(texts).split()))
    return {term for term in FILE_NAME.findall(words) + IDENTIFIER.findall(words) if len(term) >= 6}


def _next_arguments(items: list[Item]) -> list[str]:
    replies = [item.message for item in items if isinstance(item.message, AssistantMessage)]
    calls = [call for reply in replies for call in reply.calls][:NEXT_CALLS]
    return [str(c.arguments.get(key, "")) for c in calls for key in ("path", "command", "pattern")]


def _text(item: Item) -> str:
    match item.message:
        case AssistantMessage() as reply:
            return "\n".join([reply.text, *map(argument_text, reply.calls)])
        case ContentMessage() as message:
            return message.text
        case BashExecution() as run:
            return f"{run.command}\n{run.output}"
    return ""


def _recorded_summary(recorded: Branch, cut: Cut) -> tuple[str | None, int]:
    """The last summary that the recording had by then, and its end: `extractive` carries it on."""
    for compaction in reversed(recorded.compactions):
        if compaction.parent_id in cut.branch.positions:
            return compaction.summary, cut.branch.positions.get(
                compaction.first_kept_entry_id or "", 0
            )
    return None, 0


def _measure_checkpoints(
    figures: Figures, ledger: Ledger, cut: Cut, earlier: tuple[str | None, int]
) -> None:
    figures.cuts += 1
    figures.needed += len(cut.needed)
    while ledger.warm(cut.branch):
        pass
    messages = [item.message for item in cut.branch.history(0, cut.first_kept)]
    said = [split_skill(message)[1] for message in messages if isinstance(message, UserMessage)]
    for name, style in STYLES.items():
        narrative, end = (style.narrative, cut.first_kept) if style.narrative else earlier
        started = time.perf_counter()
        text = ledger.checkpoint(
            cut.branch,
            cut.first_kept,
            cap_tokens=style.cap_tokens,
            narrative=narrative,
            narrative_end=end,
            recall=True,
        )
        figures.checkpoint_ms.append(1000 * (time.perf_counter() - started))
        figures.held[name] += len(cut.needed & terms([text]))
        if count_tokens("".join(said)) <= style.cap_tokens // 2:
            figures.user_messages += len(said)
            figures.verbatim += sum(words in text for words in said)


def _measure_requests(figures: Figures, path: Path, whole: Branch, ends: list[int]) -> None:
    """Pi's side is its transcript alone, without its instructions."""
    raw = {record.get("id"): record.get("message") for record in read_records(path)}
    spans = [whole.history(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    for span in spans:
        request = "\n\n".join(digest(span, whole.cwd))
        figures.digest_tokens += len(request) // 4 + INSTRUCTION_TOKENS
    lengths = subprocess.run(
        [PI_MODULES / ".bin/node", "--input-type=module", "--eval", SERIALIZE],
        input=json.dumps([[raw[item.id] for item in span if raw[item.id]] for span in spans]),
        cwd=PI_MODULES,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    figures.stock_tokens = sum(json.loads(lengths.stdout)) // 4


def _measure_recall(figures: Figures, whole: Branch) -> None:
    """A distinctive phrase is five words in a row that at most three entries hold."""
    texts = {item.id: " ".join(_text(item).split()) for item in whole.history()}
    chance = random.Random(0)
    for entry_id in chance.sample(list(texts), len(texts)):
        words = texts[entry_id].split()
        start = chance.randrange(max(len(words) - 4, 1))
        phrase = " ".join(words[start : start + 5])
        if len(words) < 5 or sum(phrase in text for text in texts.values()) > 3:
            continue
        started = time.perf_counter()
        hits = search(whole, phrase, 5, everything=True)
        figures.recall_ms.append(1000 * (time.perf_counter() - started))
        figures.found.append(entry_id in [hit.id for hit in hits])
        if len(figures.found) == QUERIES:
            return


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sessions", nargs="+", type=Path, metavar="SESSION")
    parser.add_argument("--every", type=int, default=EVERY_TOKENS, help="tokens between cuts")
    options = parser.parse_args()
    sessions = {path.stem: measure_session(path, options.every) for path in options.sessions}
    columns = {name: summarize([figures]) for name, figures in sessions.items()}
    columns["all"] = summarize(list(sessions.values()))
    print(f"{'':34}" + "".join(f"{name[:14]:>16}" for name in columns))
    for row in columns["all"]:
        cells = (f"{round(c[row], 1):>16}" if row in c else f"{'-':>16}" for c in columns.values())
        print(f"{row:34}{''.join(cells)}")


if __name__ == "__main__":
    main()
