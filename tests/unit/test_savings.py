"""What one session's summaries cost, and the estimate of what its compactions saved."""

import msgspec
import pytest

from pith.analysis.savings import Savings, savings_line, session_savings
from pith.budgets import Limits, PiSettings
from pith.loop.cost import Prices
from pith.summarize.jobs import JOB_NOTE, SUMMARY_ENTRY, Summary
from rig.billed import CHEAP_READS, FREE, STEP_AT_100K, BilledSession, billed_session
from rig.builder import SessionBuilder
from rig.world import PRICES


def savings_of(session, prices=PRICES, window=1_000_000):
    prices = msgspec.convert(prices, Prices)
    return session_savings(session.branch(), prices, Limits(window), PiSettings())


def compacted(after=100, prices=PRICES, **how):
    """Fifty steps, a compaction that keeps a short tail, and more steps."""
    session = billed_session(50, prices=prices)
    session.compact(to=35_000, **{"job": "a", "cost": 0.1} | how)
    session.work(after, prices=prices)
    return session


def store(session, job, cost, *, extends=None, is_billed=True):
    usage = {"cost": {"total": cost}}
    if is_billed:
        session.entry("usage", kind="compaction", note=JOB_NOTE + job, usage=usage)
    summary = msgspec.to_builtins(Summary(job, "pith", "", "", "", extends=extends))
    session.entry("custom", customType=SUMMARY_ENTRY, data=summary | {"usage": usage})


@pytest.mark.parametrize("prices", [PRICES, STEP_AT_100K])
def test_the_saving_is_stock_pis_bill_less_the_real_one(prices):
    session, stock = compacted(prices=prices), billed_session(150, prices=prices)
    saved = stock.billed - session.billed
    assert savings_of(session, prices)[:3] == pytest.approx((0.1, 0, saved), rel=0.01)


def test_a_compaction_just_before_the_end_is_a_loss():
    assert savings_of(compacted(after=1)).saved < -0.1


def test_stock_pi_would_have_compacted_at_its_own_line_and_on_request():
    in_full = savings_of(compacted()).saved
    assert savings_of(compacted(), window=128_000).saved < in_full / 2
    assert savings_of(compacted(cause="manual")).saved < in_full / 10


def test_only_piths_compactions_count():
    session = compacted(job=None)
    assert savings_of(session) == Savings(0, 0, 0)
    stock = compacted(job=None)
    session.compact(to=35_000, job="a")
    for each in (session, stock):
        each.work(30)
    assert savings_of(session).saved == pytest.approx(stock.billed - session.billed, rel=0.01)


def test_another_models_requests_keep_their_own_prices():
    session, stock = compacted(prices=CHEAP_READS), billed_session(150, prices=CHEAP_READS)
    session.entry("model_change", provider="main", modelId="dear")
    assert savings_of(session).saved == pytest.approx(stock.billed - session.billed, rel=0.01)


def test_a_summary_is_used_if_a_compaction_rests_on_it():
    session = BilledSession()
    store(session, "wasted", 1)
    store(session, "first", 2)
    store(session, "second", 4, extends="first")
    session.compact(to=0, job="third", cost=8, extends="second")
    store(session, "waiting", 16)
    store(session, "also waiting", 32, extends="waiting", is_billed=False)
    session.entry("usage", kind="compaction", note="another's", usage={"cost": {"total": 64}})
    assert savings_of(session) == Savings(63, 49, -63)


def test_no_saving_is_claimed_where_cache_reads_have_no_price():
    prices = PRICES | {"cacheRead": 0, "cacheWrite": 0}
    line = savings_line(savings_of(compacted(prices=prices), prices))
    assert line == "Summaries cost $0.10. Without a cache price, the saving is unknown."


def test_without_prices_the_saving_is_a_share_of_tokens():
    session = compacted(prices=FREE, cost=0)
    # Each of 100 requests is smaller by 68k, and stock Pi's 150 have 152k on average.
    assert "an estimated 30% fewer tokens" in (line := savings_line(savings_of(session, FREE)))
    assert "$" not in line


def test_an_empty_session_has_no_figures():
    assert savings_of(SessionBuilder()) == Savings(0, 0, 0)


def test_the_line_calls_a_saving_and_a_loss_an_estimate():
    assert savings_line(Savings(1.2, 0.2, 9)) == (
        "Summaries cost $1.20, of which $0.20 was not used. "
        "Net of summaries, Pith saved an estimated $9.00 against stock Pi."
    )
    assert "an estimated $0.30 more than stock Pi" in savings_line(Savings(0.3, 0, -0.3))
