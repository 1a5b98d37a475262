import pytest

from pith.policy.formats import RECOMMENDED

POLICIES = {"native": {"auto": {"background": True}}, "recommended": RECOMMENDED}


@pytest.fixture(params=POLICIES)
def configure(request, world):
    """Write one of the two policies that every fault is tried under, with changes.

    The summarizer is on its own server, so that `background: "auto"` is on.
    """

    def configure(auto=None, **fields):
        policy = {"model": "side/sum"} | POLICIES[request.param] | fields
        world.configure(**policy | {"auto": policy["auto"] | (auto or {})})

    configure.is_recommended = request.param == "recommended"
    configure()
    return configure
