"""When a model that likelihood steps could go on tracking is solved afresh from the samples."""

from streamica.engine.window.slabs import Window
from streamica.records import Model

_YOUNG = 60  # samples a component: below this, the window is solved afresh as it grows
_WELL_FOUND_DB = 15.0
# In windows since the last thorough solve, before a pair that IJO finds mixed brings another.
_LEAST_PATIENCE, _MOST_PATIENCE = 0.5, 8.0


class Thoroughness:
    """Asks for one as a young window grows, as a doubtful model's doubles, and for a pair left mixed."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._taken = self._count = 0  # the window's, at the last thorough solve
        self._patience = _LEAST_PATIENCE

    def is_due(self, model: Model) -> bool:
        window, components = self._window, len(model.ids)
        if window.count < _YOUNG * components and not window.full:
            return window.count >= min(2, 1.1 + components / 200) * self._count  # often where that is cheap
        stuck = model.resume.get("stuck")  # absent until IJO has looked at this model
        overdue = stuck and window.taken - self._taken >= self._patience * window.count
        doubled = window.count >= 2 * self._count and model.quality_db.min() < _WELL_FOUND_DB
        if stuck and (overdue or doubled):
            # On real signals the two criteria can disagree for good, so ask ever less often.
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
        elif stuck is not None and not stuck:
            self._patience = _LEAST_PATIENCE
        return bool(overdue or doubled)

    def note_solved(self) -> None:
        """The window as it is now has a model as good as a thorough solve's."""
        self._taken, self._count = self._window.taken, self._window.count
