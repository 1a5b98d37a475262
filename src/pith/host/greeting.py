"""What Pith says when a session starts."""

from pathlib import Path

from pith.host.live import Live
from pith.policy.compat.installed import still_installed
from pith.policy.places import Places, has_pi_folder
from pith.policy.policy import CURRENT_MODEL, Policy

HOW_TO_TURN_ON = 'for the recommended policy, run /compaction-settings and choose "Recommended"'


async def greet(live: Live) -> None:
    if live.memory.greeted:
        return
    # Pi loads a project's extensions only once the project is trusted.
    places = await live.places() if has_pi_folder(Path(live.hello.cwd)) else live.files.places
    if not live.memory.greeted:  # Another event may have got here during the wait.
        live.memory.greeted = True
        _say_hello(live, places)


def _say_hello(live: Live, places: Places) -> None:
    if not live.is_active:
        live.voice.say(
            "Pith: Pi compacts as usual, with the conversation model. "
            f"/compact-model chooses another; {HOW_TO_TURN_ON}."
        )
    elif not live.config_error:
        hint = "" if "style" in live.policy.sources else f"; {HOW_TO_TURN_ON}"
        live.voice.say(f"Pith: {summarizer_text(live.policy)}{hint}.")
    for warning in still_installed(places):
        live.voice.say(warning, "warning")
    if taken := live.hello.taken_commands:
        names = ", ".join(f"/{name}" for name in taken)
        live.voice.say(f"Pith leaves {names} to the extension that has it already.", "warning")


def summarizer_text(policy: Policy) -> str:
    if policy.style == "extractive":
        return "extractive style, with no model"
    model = "the conversation model" if policy.model == CURRENT_MODEL else policy.model
    effort = f", thinking {policy.effort}" if policy.effort else ""
    return f"{policy.style} style, summarized by {model}{effort}"
