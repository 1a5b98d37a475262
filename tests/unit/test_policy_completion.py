"""Argument completion, where the choices need no running Pi."""

import asyncio

import pytest

from pith.host.commands import complete


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pith c", ["compact", "cancel"]),
        ("compaction-settings S", ["show"]),
        ("cpt m", ["model"]),
        ("autocompact ", ["set", "model", "unset", "toggle", "continue"]),
        ("autocompact continue o", ["continue on", "continue off"]),
        ("set-auto-compact-limit 20 m", ["20 model"]),
        # A list would take the Enter that is meant for a finished command.
        ("autocompact toggle", []),
        ("autocompact set 5", []),
        ("pith compact the c", []),
    ],
)
def test_completion_offers_what_may_follow(typed, offered):
    name, _, prefix = typed.partition(" ")
    items = asyncio.run(complete(None, name, prefix)) or []
    assert [item.value for item in items] == offered
