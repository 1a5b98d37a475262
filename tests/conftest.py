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


def pytest_collection_modifyitems(items):
    for item in items:
        if "world" in item.fixturenames:
            item.add_marker(pytest.mark.pi)
