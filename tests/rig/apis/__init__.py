"""The wire formats that the scripted server speaks, by the names that Pi gives them."""

from urllib.parse import urlsplit

from rig.apis.anthropic import Anthropic
from rig.apis.completions import Completions
from rig.apis.responses import Azure, Codex, Responses

APIS = {api.name: api for api in (Completions(), Anthropic(), Responses(), Codex(), Azure())}


def api_at(path):
    return {api.path: api for api in APIS.values()}[urlsplit(path).path]
