from collections import Counter

import pytest
from hypothesis import settings

from rig.world import World

settings.register_profile("pith", derandomize=True, deadline=None, database=None)
settings.load_profile("pith")


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.close()


@pytest.fixture
def provider(world):
    return world.provider


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    cases = Counter()
    for item in items:
        if (first := item.get_closest_marker("first_cases")) and not item.get_closest_marker(
            "release"
        ):
            cases[item.function] += 1
            if cases[item.function] > first.args[0]:
                item.add_marker(pytest.mark.release)
        if "world" in item.fixturenames:
            item.add_marker(pytest.mark.pi)
