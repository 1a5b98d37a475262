"""The benchmark's targets, on recorded sessions."""

import runpy
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
SESSIONS = sorted((CHECKOUT.parent / "shared/sessions").glob("*.jsonl"))


@pytest.mark.pi
@pytest.mark.skipif(not SESSIONS, reason="there are no recorded sessions in ../shared/sessions")
def test_recorded_sessions_meet_the_targets():
    figures = runpy.run_path(str(CHECKOUT / "bench/retention.py"))["measure"](SESSIONS)
    assert figures["kept by extractive, 8,000 (%)"] >= 90
    assert figures["kept by extractive, 3,000 (%)"] >= 70
    assert figures["kept by pith, 8,000 (%)"] >= 80
    assert figures["user messages verbatim (%)"] == 100
    assert figures["sent, of stock Pi's (%)"] <= 40
    assert figures["recalled in the top five (%)"] >= 95
