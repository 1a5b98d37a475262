"""Which cut a compaction uses, so that the kept tail meets its budget."""

from pith.compaction.budgets import Budgets
from pith.session.branch import Branch
from pith.session.cuts import Cut, last_cut, measured_cut, neighbour_cut, pi_cut


def cut_now(branch: Branch, budgets: Budgets) -> Cut | None:
    """Pi's cut for the tail budget, unless the provider counts that tail as more than twice it."""
    limit = 2 * budgets.tail
    cut = pi_cut(branch, budgets.tail)
    if branch.span_tokens(cut.first_kept if cut else branch.start) <= limit:
        return cut
    cut = measured_cut(branch, budgets.tail)
    if cut is None:  # The very first message fills the budget.
        return measured_cut(branch, _after_first_message(branch))
    if branch.span_tokens(cut.first_kept) > limit:
        return neighbour_cut(branch, cut, later=True) or cut
    return cut


def tail_ahead(budgets: Budgets, tokens: int) -> int | None:
    """The tail that a background job aims at in a context of this size. None for a whole one.

    Before the trigger, the tail grows to its size meanwhile. Past it, the job keeps half if a whole
    one would leave the context just under the trigger, since the next turn would then compact
    again. To save money it aims at half in any case, and the tail then grows while the job runs.
    """
    whole = budgets.tail // 2 if budgets.cause == "cost" else budgets.tail
    if tokens < budgets.trigger:
        return max(budgets.tail // 4, whole - (budgets.trigger - tokens))
    is_tight = budgets.tail < budgets.trigger - budgets.fixed < 1.5 * budgets.tail
    return budgets.tail // 2 if is_tight or budgets.cause == "cost" else None


def cut_ahead(branch: Branch, budgets: Budgets, due: Cut | None) -> Cut | None:
    """The cut for a background job. It keeps less than it aims at if that would grow too long.

    `due` is the cut of `cut_now`.
    """
    tokens = branch.tokens()
    if (tail := tail_ahead(budgets, tokens)) is None:
        return due
    if (cut := measured_cut(branch, tail)) is None or tokens >= budgets.trigger:
        return cut
    # The turn that crosses the trigger may add a quarter of a tail before the tail is too long.
    most = 1.75 * budgets.tail - (budgets.trigger - tokens)
    if branch.span_tokens(cut.first_kept) > most:
        return neighbour_cut(branch, cut, later=True) or cut
    return cut


def cut_on_request(branch: Branch) -> Cut | None:
    """A cut where the whole conversation fits in the tail budget. It keeps a quarter."""
    return measured_cut(branch, branch.span_tokens(branch.start) // 4) or last_cut(branch)


def _after_first_message(branch: Branch) -> int:
    sizes = (branch.span_tokens(position, position + 1) for position in branch.context())
    return branch.span_tokens(branch.start) - next(filter(None, sizes), 0)
