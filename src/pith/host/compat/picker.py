"""The list of models that `/compact-model` and `/cpt model` share."""

from pith.host.session import PiSession
from pith.host.ui.models import PricedCatalogue
from pith.host.ui.screens import Menu, Row


def model_menu(
    session: PiSession, catalogue: PricedCatalogue, title: str, file: str, first: list[Row], at: str
) -> Menu:
    """The models that can be used, for a command that saves to `file`."""
    keys = sorted(catalogue.available, key=lambda key: key != at)
    path, style = str(session.files.places.path(file)), session.policy.style
    problems = [text for text in session.files.errors + session.files.warnings if path in text]
    return Menu(
        title=title,
        text=catalogue.legend(style),
        problem="\n".join(problems if keys else ["No model has credentials; /login adds them."]),
        rows=first + catalogue.rows(keys, style),
        at=at,
        checked=[at] if at else [],
        query="",
        cancel="cancel",
    )
