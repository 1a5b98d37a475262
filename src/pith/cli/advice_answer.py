"""The short answer of `pith advise`: what was paid, what would have been, what to set, how sure."""

import json
import math
from pathlib import Path

from pith.analysis.advice import HEAVY_REREAD_TOKENS, Advice
from pith.cli import output
from pith.cli.printout import Printout
from pith.display import counted, dollars, short_tokens
from pith.loop.cost import REREAD_TOKENS

_NOTICEABLE = 0.03  # A smaller share of a bill is within the replay's own error.
_MODELS_SHOWN = 4


def show_answer(printout: Printout, advice: Advice, config_path: Path) -> None:
    replayed = f"{counted(advice.sessions, 'session')}, {counted(advice.requests, 'request')}"
    printout.line(f"Replayed {replayed}", "bold")
    for basis in advice.models[:_MODELS_SHOWN]:
        share = f" ({counted(basis.requests, 'request')})" if len(advice.models) > 1 else ""
        printout.paragraph(f"{basis.model}{share}: {basis.prices_text}, {basis.window_text}")
    if others := advice.models[_MODELS_SHOWN:]:
        printout.paragraph(f"--table lists {len(others)} more.")
    printout.line()
    if not advice.paid:
        printout.paragraph(
            "These requests have no price, so there is no money to save, and saveCost does "
            "nothing. --prices shows what they would cost elsewhere."
        )
        return
    if not advice.is_subscription:
        printout.paragraph(_what_was_paid(advice))
    printout.paragraph(_what_would_be_paid(advice))
    printout.line()
    _what_to_set(printout, advice, config_path)
    printout.line()
    printout.paragraph(_how_sure(advice))


def _differs(cost: float, other: float) -> bool:
    return abs(cost - other) > _NOTICEABLE * other


def _compactions(count: int) -> str:
    return counted(count, "compaction") if count else "no compaction"


def _what_was_paid(advice: Advice) -> str:
    paid = f"{dollars(advice.paid)}, with {_compactions(advice.recorded_compactions)}"
    text = f"You paid {paid}."
    if not math.isclose(advice.paid, advice.billed, rel_tol=0.001):
        recorded = dollars(advice.billed) if advice.billed else "no cost"
        text = f"At these prices you paid {paid}. Pi recorded {recorded}."
    if (own := advice.current) and not advice.is_configured and _differs(own.cost, advice.paid):
        text += f" Replayed under your present config, that is about {dollars(own.cost)}."
    return text


def _what_would_be_paid(advice: Advice) -> str:
    best = advice.recommended
    policy = "the recommended policy"
    if best.threshold_tokens:
        policy += f" and a threshold of {short_tokens(best.threshold_tokens)}"
    return f"With {policy} {_outcome(advice, best.cost)}, with {_compactions(best.compactions)}."


def _outcome(advice: Advice, cost: float) -> str:
    change = cost / advice.paid - 1
    share = f"{abs(change):.0%} {'less' if change < 0 else 'more'}"
    if advice.is_subscription:
        share = share if _differs(cost, advice.paid) else "as much"
        return f"you would have used about {share} of your subscription"
    amount = f"{dollars(cost)} ({share})" if _differs(cost, advice.paid) else "the same"
    return f"you would have paid about {amount}"


def _what_to_set(printout: Printout, advice: Advice, config_path: Path) -> None:
    best, own = advice.recommended, advice.current
    if advice.is_configured:
        printout.paragraph("Your config already says that, so there is nothing to set.")
        return
    if own and best.cost >= (1 - _NOTICEABLE) * own.cost:
        reason = "That is no cheaper than your config"
        if not (best.compactions or own.compactions):
            reason = "The context stayed too small for a compaction to pay"
        printout.paragraph(f"{reason}, so there is nothing to set.")
        return
    if best.cost > (1 + _NOTICEABLE) * advice.paid:
        printout.paragraph("That is dearer than what you did, so there is nothing to set.")
        return
    printout.line(f"Set this in {config_path}:")
    output.show(json.dumps(advice.config, indent=2))
    for place in advice.overriding:
        printout.line(f"Remove the threshold in {place}.")
    if own is None:
        printout.paragraph(
            "Automatic compaction is off. Switch it on in Pi's /settings, and with auto.enabled."
        )


def _how_sure(advice: Advice) -> str:
    sentences = ["This is an estimate."]
    if advice.recommended.compactions:
        sentences.append(
            "A replay cannot see the agent read files again after a compaction, so it allows "
            f"{short_tokens(REREAD_TOKENS)} tokens each time. At "
            f"{short_tokens(HEAVY_REREAD_TOKENS)} "
            f"{_outcome(advice, advice.cost_with_heavy_rereading)}."
        )
    recorded = sum(check.recorded for check in advice.checks)
    predicted = sum(check.predicted_with_misses for check in advice.checks)
    if recorded and _differs(predicted, recorded):
        error = abs(predicted / recorded - 1)
        sentences.append(f"The cost model is {error:.0%} off for what really happened.")
    if any(basis.prices_from == "assumed" for basis in advice.models):
        sentences.append("Where prices are assumed, --prices gives the real ones.")
    if any(basis.window_from == "assumed" for basis in advice.models):
        sentences.append("Where a window is assumed, --window gives the real one.")
    return " ".join(sentences)
