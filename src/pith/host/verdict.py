"""The one thing that the bridge must know if the engine cannot start: may Pi compact instead?"""

from contextlib import suppress

from pith.errors import ConfigError
from pith.policy.places import Places
from pith.policy.reading import parse_object, read_bytes
from pith.policy.writing import write_json


def store_verdict(places: Places, cwd: str, forbids_fallback: bool) -> None:
    """The key is the folder if a project's files count there, and else "".

    No file is made just to say that Pi may compact, since that is what the bridge assumes.
    """
    path = places.state_dir / "verdict.json"
    with suppress(ConfigError):  # It is only for later sessions. This one's bridge knows it.
        stored = parse_object(path, read_bytes(path) or b"{}")
        verdicts = {key: value for key, value in stored.items() if key != cwd}
        verdicts[cwd if places.project else ""] = forbids_fallback
        if verdicts != stored and (stored or forbids_fallback):
            write_json(path, verdicts)
