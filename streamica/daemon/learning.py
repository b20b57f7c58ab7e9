"""One stream inside the moments stage: its learner, its waiting blocks and its solve. No sockets."""

import logging
import time
from collections import deque
from collections.abc import Iterable

from streamica.daemon.logs import Tally
from streamica.daemon.messages import Opening, Progress
from streamica.engine.learner import Learner
from streamica.engine.schedule import check_interval, checks_per_refit
from streamica.records import Block, Event, Model, Snapshot, Solution

_PATIENCE_S = 30.0  # for a solve of up to 64 channels, until the stream has shown that it needs longer
_log = logging.getLogger(__name__)


class Learning:
    """At most one solve is in flight. Refits that fall due meanwhile become one."""

    def __init__(self, opening: Opening, known: Model | None = None) -> None:
        """`known` is the last model that this stage had, which a restarted gateway may have lost."""
        self.opening = opening
        self.name = opening.info.name
        self.model = max(filter(None, [opening.model, known]), key=lambda model: model.version, default=None)
        self.waiting: deque[Block] = deque()
        self.solving: Snapshot | None = None
        self.patience_s = _PATIENCE_S * max(1, len(opening.info.channels) / 64) ** 2
        self.next_turn = 0.0  # orders the streams that want the solver
        self._learner = Learner(opening.info, opening.settings, self.model)
        self._refit_samples = check_interval(opening.info, opening.settings) * checks_per_refit(
            opening.info, opening.settings
        )
        self._received = self._end = opening.start
        self._faults = Tally()

    @property
    def wants_solver(self) -> bool:
        return self._learner.due and not self.solving

    def reopen(self, opening: Opening) -> Progress:
        """Answer an opening with whatever the gateway may have missed."""
        if opening.settings.remove != self.opening.settings.remove:
            self._learner.set_remove(opening.settings.remove)
        self.opening = opening
        behind = self.model and (not opening.model or opening.model.version < self.model.version)
        return self._progress(model=self.model if behind else None)

    def add(self, block: Block) -> None:
        if block.end > self._received:
            self.waiting.append(block)
            self._received = block.end

    def learn(self) -> Progress:
        """Push the next waiting block."""
        block = self.waiting.popleft()
        skipped = self._learner.due and block.end % self._refit_samples == 0
        self._end = block.end
        try:
            return self._progress(self._learner.push(block), refits_skipped=int(skipped))
        except Exception as error:
            return self._start_over(error)

    def begin_solve(self) -> Progress | None:
        """Put a snapshot in `solving`, or report why not."""
        try:
            self.solving = self._learner.snapshot()
        except Exception as error:
            return self._start_over(error)
        return None

    def end_solve(self, solution: Solution, solve_s: float) -> Progress:
        self.solving = None
        self.patience_s = max(self.patience_s, 10 * solve_s)
        self.next_turn = time.monotonic() + solve_s  # a heavy stream goes to the back of the line
        try:
            if solution.model:
                self._learner.adopt(solution.model)
                self.model = solution.model
        except Exception as error:
            return self._start_over(error)
        return self._progress(solution.events, solution.model, solve_s)

    def _start_over(self, error: Exception) -> Progress:
        """One stream's fault must not end the others. Its window goes, and its model stays."""
        self._learner = Learner(self.opening.info, self.opening.settings, self.model)
        if self._faults.add():
            _log.exception("%s: learning failed", self.name)
        return self._progress([Event("fault", self._end, f"learning starts over after {error!r}")])

    def _progress(
        self,
        events: Iterable[Event] = (),
        model: Model | None = None,
        solve_s: float | None = None,
        refits_skipped: int = 0,
    ) -> Progress:
        settled = not self._learner.due and not self.solving
        return Progress(self.opening.run, self._end, settled, tuple(events), model, solve_s, refits_skipped)
