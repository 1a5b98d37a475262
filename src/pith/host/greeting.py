"""What Pith says when a session starts."""

from pathlib import Path

from pith.host.pi_session import PiSession
from pith.policy.compat.installed import still_installed
from pith.policy.places import Places, has_pi_folder
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.policy.styles import STYLES

HOW_TO_TURN_ON = 'for the recommended policy, run /compaction-settings and choose "Recommended"'


async def greet(session: PiSession) -> None:
    if session.memory.greeted:
        return
    # Pi loads a project's extensions only once the project is trusted.
    places = (
        await session.places() if has_pi_folder(Path(session.hello.cwd)) else session.files.places
    )
    if not session.memory.greeted:  # Another event may have got here during the wait.
        session.memory.greeted = True
        _say_hello(session, places)


def _say_hello(session: PiSession, places: Places) -> None:
    if not session.is_active:
        session.notifier.say(
            "Pith: Pi compacts as usual, with the conversation model. "
            f"/compact-model chooses another; {HOW_TO_TURN_ON}."
        )
    elif not session.config_error:
        hint = "" if "style" in session.policy.sources else f"; {HOW_TO_TURN_ON}"
        session.notifier.say(f"Pith: {summarizer_text(session.policy)}{hint}.")
    for warning in still_installed(places):
        session.notifier.say(warning, "warning")
    if taken := session.hello.taken_commands:
        names = ", ".join(f"/{name}" for name in taken)
        session.notifier.say(
            f"Pith leaves {names} to the extension that has it already.", "warning"
        )


def summarizer_text(policy: Policy) -> str:
    if not STYLES[policy.style].uses_model:
        return f"{policy.style} style, with no model"
    model = "the conversation model" if policy.model == CURRENT_MODEL else policy.model
    effort = f", thinking {policy.effort}" if policy.effort else ""
    return f"{policy.style} style, summarized by {model}{effort}"
