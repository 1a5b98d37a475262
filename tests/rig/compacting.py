"""Small sessions that can be compacted again and again, so that one Pi serves many checks."""

from typing import NamedTuple

from rig.provider import Call, Reply, Request, message_text
from rig.scripts import filler

KEEP_TOKENS = 400


class Outcome(NamedTuple):
    entry: dict | None  # The new compaction.
    requests: list[Request]  # The summary requests.
    complaints: str

    @property
    def routes(self):
        return [(request.model, request.body.get("reasoning_effort")) for request in self.requests]

    @property
    def system(self):
        return message_text(self.requests[0].messages[0])


def start_small(world, *args, **compaction):
    world.settings(compaction={"keepRecentTokens": KEEP_TOKENS, **compaction})
    return world.start(*args)


def compact_once(world, pi, instructions=None, *, split=False, reads="notes.md"):
    """Talk a little, then `/compact`. With `split`, the cut falls inside a turn."""
    complaints, entries = len(pi.complaints()), len(pi.compactions())
    pi.prompt("look", Reply(calls=[Call("read", {"path": reads})]))
    long = filler("talk", KEEP_TOKENS + 100)
    pi.prompt(*(["last request", Reply(long)] if split else [long]))
    requests = len(world.provider.summary_requests)
    pi.compact(instructions)
    return Outcome(
        next(iter(pi.compactions()[entries:]), None),
        world.provider.summary_requests[requests:],
        "\n".join(pi.complaints()[complaints:]),
    )


def switch_to(pi, key):
    provider, _, model_id = key.partition("/")
    pi.request("set_model", provider=provider, modelId=model_id)


def reload(pi):
    """`/reload`, which RPC clients reach only through an extension. Needs `allow_reload` first."""
    pi.request("prompt", message="/rig-reload")


def allow_reload(world):
    world.extension(
        "reload", 'pi.registerCommand("rig-reload", { handler: (_, c) => c.reload() });'
    )


def go_back(pi, entry_id, *, summarize=True):
    """`/tree`, which RPC clients reach only through an extension. Needs `allow_tree` first."""
    before = len(pi.notices())
    pi.request("prompt", message=f"/rig-tree {entry_id} {'summarize' * summarize}")
    return "\n".join(pi.notices()[before:])


def allow_tree(world):
    handler = """(args, ctx) => {
        const [id, how] = args.split(" ");
        return ctx.navigateTree(id, { summarize: Boolean(how) });
    }"""
    world.extension("tree", f'pi.registerCommand("rig-tree", {{ handler: {handler} }});')
