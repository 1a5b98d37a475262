"""The wire formats that the scripted server speaks, by the names that Pi gives them."""

from urllib.parse import urlsplit

from rig.apis.anthropic import Anthropic
from rig.apis.bedrock import Bedrock
from rig.apis.completions import Completions
from rig.apis.radius import Radius
from rig.apis.responses import Azure, Codex, Responses

_ALL = Completions(), Anthropic(), Responses(), Codex(), Azure(), Bedrock(), Radius()
APIS = {api.name: api for api in _ALL}


def api_at(path):
    fitting = (api for api in _ALL if urlsplit(path).path.endswith(api.path))
    return max(fitting, key=lambda api: len(api.path))
