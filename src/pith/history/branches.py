"""A branch of a session on the disk, as recall may read and name it."""

from pith.compaction.recall.documents import OtherSession, Reached
from pith.compaction.text import one_line
from pith.history.folders import SessionFile
from pith.history.hidden import Hidden
from pith.session.branch import Branch
from pith.session.entries import SessionInfo
from pith.session.expansions import expansions_of
from pith.session.messages import UserMessage
from pith.session.tree import Tree

_TITLE_WEIGHT = 60


def reached_at(file: SessionFile, tree: Tree, leaf_id: str | None, hidden: Hidden) -> Reached:
    """Without a `leaf_id`, this is the branch at which Pi would resume the session."""
    branch = hidden.applied(tree.branch_at(leaf_id or tree.leaf_id))
    title = one_line(_name(tree) or _first_words(branch) or file.id, _TITLE_WEIGHT)
    return Reached(branch, OtherSession(file.key, file.id, title, str(file.path), file.seconds))


def _name(tree: Tree) -> str:
    names = [entry.name for entry in tree.entries.values() if type(entry) is SessionInfo]
    return names[-1].strip() if names else ""


def _first_words(branch: Branch) -> str:
    messages = map(branch.recorded, branch.user_positions)
    typed = (expansions_of(m.text).typed for m in messages if isinstance(m, UserMessage))
    return next(filter(str.strip, typed), "")
