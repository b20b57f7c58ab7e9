"""When the next refit is due, and how much work it is to do."""

from streamica.engine.window.slabs import Window
from streamica.records import Model

_YOUNG = 60  # samples a component: below this, a tracked model cannot keep up with its growing window
_WELL_FOUND_DB = 15.0
# In windows since the last full solve, before a pair that IJO finds mixed brings another.
_LEAST_PATIENCE, _MOST_PATIENCE = 0.5, 8.0


class RefitPolicy:
    """Most refits are one step from sums. Work that grows with the window is as much rarer."""

    def __init__(self, window: Window, refit_every: int) -> None:
        self._window, self._refit_every = window, refit_every
        self.next_refit = 0  # a sample index
        self._refitted_count = 0
        self._solved_at = self._solved_count = self._reviewed_at = 0  # in the window's counts
        self._probed_at = 0
        self._patience = _LEAST_PATIENCE

    def refit_is_due(self, end: int, urgent: bool) -> bool:
        """Every `refit_s`; at once if `urgent`; and whenever the window has doubled, however slow that is."""
        count = self._window.count
        if not (urgent or end >= self.next_refit or count >= 2 * self._refitted_count > 0):
            return False
        self.next_refit, self._refitted_count = end - end % self._refit_every + self._refit_every, count
        return True

    def full_solve_is_due(self, model: Model, frame: int) -> bool:
        """While the window is young, when it has doubled, and when IJO finds a pair mixed.

        `frame` is the length of the cells' frames, or 0. IJO alone needs a full solve only to choose it.
        """
        window, components, state = self._window, len(model.ids), model.resume
        if not state.scores:
            return frame > 0 and window.count >= 2 * self._solved_count
        if window.count < _YOUNG * components and not window.full:
            # The more often, the cheaper it is.
            return window.count >= min(2, 1.1 + components / 200 + 0.4 * bool(frame)) * self._solved_count
        overdue = state.pair_mixed and window.taken - self._solved_at >= self._patience * window.count
        doubled = window.count >= 2 * self._solved_count and (
            frame or model.quality_db.min() < _WELL_FOUND_DB
        )
        if state.pair_mixed and (overdue or doubled):
            # On real signals M and the likelihood can disagree for good, so ask ever less often.
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
        elif state.pair_mixed is False:
            self._patience = _LEAST_PATIENCE
        return bool(overdue or doubled)

    def review_is_due(self) -> bool:
        """Whether M has changed enough for IJO to say something new. If so, the next is counted from now."""
        window = self._window
        if due := window.taken - self._reviewed_at >= window.count // (8 if window.full else 3):
            self._reviewed_at = window.taken
        return due

    def probe_is_due(self, has_cells: bool) -> bool:
        """Whether to ask again if the samples' order tells anything. Cells are kept for at least a window."""
        window = self._window
        held = has_cells and window.taken - self._solved_at < window.count
        if due := not held and window.taken - self._probed_at >= window.count // 2:
            self._probed_at = window.taken
        return due

    def note_full_solve(self) -> None:
        """The window as it is now has a model as good as a full solve's."""
        self._solved_at = self._reviewed_at = self._window.taken
        self._solved_count = self._window.count
