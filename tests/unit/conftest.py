import pytest

from rig.home import Home


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)
