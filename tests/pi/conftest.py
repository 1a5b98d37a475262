import pytest

from pith.policy.files import RECOMMENDED

POLICIES = {"native": {"auto": {"background": True}}, "recommended": RECOMMENDED}
OTHER_APIS = ["anthropic-messages", "openai-responses"]


def pytest_generate_tests(metafunc):
    """A release also tries the `native` style. The other APIs are tried always, or only then."""
    if "configure" in metafunc.fixturenames:
        is_marked = metafunc.definition.get_closest_marker
        marks = [] if is_marked("every_api") else [pytest.mark.release]
        apis = OTHER_APIS if is_marked("every_api") or is_marked("any_api") else []
        others = [pytest.param(api, marks=marks) for api in apis]
        native = pytest.param("native", marks=pytest.mark.release)
        metafunc.parametrize("configure", [native, "recommended", *others], indirect=True)


@pytest.fixture
def configure(request, world):
    """Write one of the two policies that every fault is tried under, with changes.

    The summarizer is on its own server, so that `background: "auto"` is on.
    """
    name = request.param if request.param in POLICIES else "recommended"
    if request.param in OTHER_APIS:
        world.use_api(request.param)

    def configure(auto=None, **fields):
        policy = {"model": "side/sum"} | POLICIES[name] | fields
        world.configure(**policy | {"auto": policy["auto"] | (auto or {})})

    configure.is_recommended = name == "recommended"
    configure()
    return configure
