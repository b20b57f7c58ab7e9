"""One stream inside the moments stage: its learner, and the chores that wait for it. No sockets."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from streamica.daemon.logs import Tally
from streamica.daemon.messages import Opening, Progress
from streamica.engine.learner import Learner
from streamica.engine.refit.solver import solve
from streamica.engine.schedule import check_interval, checks_per_refit
from streamica.records import Block, Event, Model, Snapshot, Solution

_PATIENCE_S = 30.0  # for a solve of up to 64 channels, until the stream has shown that it needs longer
_HEAVY_CHANNELS = 128
_HEAVY_CHORE_S = 0.25
_log = logging.getLogger(__name__)


class Learning:
    """Only `do_chore` touches the learner, so it may run on another thread while more chores are added.

    At most one solve is in flight. Refits that fall due meanwhile become one.
    """

    def __init__(self, opening: Opening, known: Model | None = None) -> None:
        """`known` is the last model that this stage had, which a restarted gateway may have lost."""
        info, settings = opening.info, opening.settings
        self.opening, self.name = opening, info.name
        self.model = max(filter(None, [opening.model, known]), key=lambda model: model.version, default=None)
        self.chores: deque[Callable[[], Progress | None]] = deque()
        self.solving = False  # from `begin_solve` until its outcome has been taken
        self.snapshot: Snapshot | None = None
        self.patience_s = _PATIENCE_S * max(1, len(info.channels) / 64) ** 2
        self.slow_to_learn = len(info.channels) > _HEAVY_CHANNELS
        self.solve_s = (len(info.channels) / _HEAVY_CHANNELS) ** 3  # a guess, until the first is timed
        self.solve_began = 0.0
        self.next_solve = 0.0  # orders the streams that want the solver
        self._learner = Learner(info, settings, self.model)
        self._refit_samples = check_interval(info, settings) * checks_per_refit(info, settings)
        self._received = self._end = self._refit_after = opening.start
        self._faults = Tally()
        self._overtaken = False  # the solve in flight began before a freeze

    @property
    def wants_solver(self) -> bool:
        return self._learner.due and not self.solving and self._end >= self._refit_after

    def reopen(self, opening: Opening) -> None:
        self.chores.append(partial(self._reopen, opening))

    def add(self, block: Block) -> None:
        if block.end > self._received:
            self._received = block.end
            self.chores.append(partial(self._learn, block))

    def begin_solve(self) -> None:
        """The next chore fills `snapshot` for a worker, or else makes the refit itself."""
        self.solving, self.solve_began = True, time.monotonic()
        self.chores.appendleft(self._take_snapshot)

    def end_solve(self, solution: Solution, solve_s: float) -> None:
        self.snapshot = None
        self._note_solve(solve_s)
        self.chores.appendleft(partial(self._take_solution, solution, solve_s))

    def do_chore(self) -> Progress | None:
        began = time.thread_time()
        try:
            return self.chores.popleft()()
        except Exception as error:  # one stream's fault must not end the others
            return self._start_over(error)
        finally:
            self.slow_to_learn |= time.thread_time() - began > _HEAVY_CHORE_S

    def _note_solve(self, solve_s: float) -> None:
        self.patience_s = max(self.patience_s, 10 * solve_s)
        self.solve_s = solve_s
        self.next_solve = time.monotonic() + solve_s  # the slower, the further back in the line

    def _reopen(self, opening: Opening) -> Progress:
        """Answer with whatever the gateway may have missed."""
        if opening.settings.frozen > self.opening.settings.frozen and opening.model and self.model:
            # What is frozen is the gateway's model, even if newer ones are on their way there.
            self.model = replace(opening.model, version=self.model.version)
            self._learner.adopt(self.model)
            self._overtaken = self.solving
        if opening.settings != self.opening.settings:
            self._learner.configure(opening.settings)
        self.opening = opening
        behind = self.model and (not opening.model or opening.model.version < self.model.version)
        return self._progress(model=self.model if behind else None)

    def _learn(self, block: Block) -> Progress:
        skipped = self._learner.due and block.end % self._refit_samples == 0
        if not self._learner.due:  # a stream that is behind catches up first, and so refits less often
            self._refit_after = self._received
        self._end = block.end
        # The gateway reports gaps: only it can tell the source's from the batches that it dropped.
        events = [event for event in self._learner.push(block) if event.kind != "gap"]
        return self._progress(events, refits_skipped=int(skipped))

    def _take_snapshot(self) -> Progress | None:
        try:
            snapshot = self._learner.snapshot()
            if not _is_one_step(snapshot):
                self.snapshot = snapshot
                return None
            began = time.monotonic()
            solution = solve(snapshot)
            self._note_solve(time.monotonic() - began)
            return self._take_solution(solution, self.solve_s)
        finally:
            self.solving = self.snapshot is not None

    def _take_solution(self, solution: Solution, solve_s: float) -> Progress:
        solution = Solution(None) if self._overtaken else solution
        self.solving = self._overtaken = False
        if model := solution.model:
            if model.version <= self.opening.last_version:
                model = replace(model, version=self.opening.last_version + 1)
            self._learner.adopt(model)
            self.model = model
        return self._progress(solution.events, model, solve_s)

    def _start_over(self, error: Exception) -> Progress:
        """The window goes, and the model stays."""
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
        run, frozen = self.opening.run, self.opening.settings.frozen
        return Progress(run, self._end, settled, tuple(events), model, solve_s, refits_skipped, frozen=frozen)


def _is_one_step(snapshot: Snapshot) -> bool:
    """Whether it needs only a few products of (n, n) matrices, which cost less than sending them."""
    return snapshot.samples is None and snapshot.moments is None and snapshot.recent is None
