"""The moments stage's state: from raw blocks to snapshots that a solver can work from.

Samples wait until the index reaches a multiple of `check_interval` and are then taken as one chunk, so block
size changes nothing. A snapshot's arrays are described in `engine.solver`.
"""

from collections.abc import Sequence

import numpy as np

from streamica.artefacts import labelling
from streamica.engine import schedule
from streamica.engine.conditioning.conditioner import Conditioner
from streamica.engine.conditioning.imputation import Imputer
from streamica.engine.conditioning.oddities import Oddities
from streamica.engine.conditioning.outliers import Screen
from streamica.engine.events import EventLog
from streamica.engine.refit.changes import ChangeDetector
from streamica.engine.refit.statistics import Statistics
from streamica.engine.window.slabs import Window
from streamica.errors import InputError
from streamica.ica.outliers import whiten_without_glitches
from streamica.ica.sample_checks import follow_level
from streamica.ica.whitening import Whitening
from streamica.records import Block, Event, Model, Snapshot, StreamInfo
from streamica.settings import Settings

_CANNOT_WHITEN = InputError, np.linalg.LinAlgError


class Learner:
    """Conditions a stream, keeps its window and says when a refit is `due`."""

    def __init__(self, info: StreamInfo, settings: Settings, model: Model | None = None) -> None:
        channels, capacity = len(info.channels), schedule.window_samples(info, settings)
        self.due = False
        self._info, self._settings, self._model = info, settings, model
        self._interval = schedule.check_interval(info, settings)
        self._refit_every = self._interval * schedule.checks_per_refit(info, settings)
        self._fewest = min(schedule.fewest_samples(channels), capacity * 3 // 4)
        self._reports = EventLog(info)
        self._oddities = Oddities(self._reports)
        self._conditioner = Conditioner(info, settings, self._reports)
        self._window = Window(channels, capacity)
        self._imputer = Imputer(channels, self._window, min(capacity // 2, max(10 * channels**2, 2500)))
        self._screen = Screen(info.sample_rate, self._reports)
        self._detector = ChangeDetector(info.sample_rate, model.resume.get("baseline") if model else None)
        self._statistics = Statistics(self._window, settings, self._reports, model, self._conditioner)
        self._waiting, self._waiting_count = np.empty((self._interval, channels)), 0
        self._seed: list[np.ndarray] = []  # conditioned samples, until there are enough to start a window
        self._end: int | None = None
        self._next_refit = 0
        self._level = np.zeros(channels)  # the raw mean: steady while it only jitters, but quick under drift
        self._stale = self._restarted = False

    def push(self, block: Block) -> list[Event]:
        """Take the next samples, and return what happened in them."""
        checked = block.start != self._end
        if checked:
            self._cross_gap(block.start)
        samples, end = block.samples, block.start
        while len(samples):
            count = min(len(samples), self._interval - end % self._interval)
            self._waiting[self._waiting_count : self._waiting_count + count] = samples[:count]
            self._waiting_count += count
            samples, end = samples[count:], end + count
            if end % self._interval == 0:
                self._check(end)
                checked = True
        self._end = end
        return self._reports.take() if checked else []

    @np.errstate(all="ignore")
    def snapshot(self) -> Snapshot:
        """What the next solve needs. Clears `due`."""
        self.due, end = False, self._reports.sample
        arrays = {}
        if self._window.count and self._imputer.any_used and not self._stale:
            try:
                arrays = self._statistics.gather(self._model)
            except _CANNOT_WHITEN as error:
                self._give_up(error)
        if not arrays:
            return Snapshot(self._info, self._settings, end, self._model, {})
        arrays |= {"baseline": self._detector.baseline, "restarted": np.array(self._restarted)}
        arrays["mean"] = self._level.copy() if self._conditioner.highpassed else arrays["centre"]
        wanted = labelling.samples_wanted(self._info, self._settings, self._model, end)
        recent = self._window.latest(wanted) if wanted else None
        return Snapshot(self._info, self._settings, end, self._model, arrays, recent)

    def adopt(self, model: Model) -> None:
        """Continue from the model that the last snapshot gave."""
        self._model = model
        if self._statistics.adopt(model):
            self._restarted = False

    def set_remove(self, remove: Sequence[int | str]) -> None:
        self._settings = self._settings.model_copy(update={"remove": tuple(remove)})

    def _cross_gap(self, start: int) -> None:
        if self._end is None:
            return
        if start < self._end:
            raise InputError(f"a block starts at sample {start}, before the last one's end, {self._end}.")
        self._reports.count("gap", start - self._end)
        if self._waiting_count:
            # Gaps can hide the indices at which refits fall due, but not for long.
            self._check(self._end, may_refit=self._end > self._next_refit + 3 * self._refit_every)
        self._reports.sample = start

    def _check(self, end: int, may_refit: bool = True) -> None:
        self._reports.sample = end
        raw, self._waiting_count = self._waiting[: self._waiting_count], 0
        taken, urgent = self._window.taken, False
        try:
            urgent = self._take(raw)
        except _CANNOT_WHITEN as error:
            self._give_up(error)
        self._stale = not urgent and (self._window.taken == taken or self._detector.suspicious)
        if may_refit and (urgent or end >= self._next_refit) and (self._model or self._window.count):
            self.due, self._next_refit = True, end - end % self._refit_every + self._refit_every

    def _give_up(self, error: Exception) -> None:
        """A window that cannot be whitened, such as one that has gone constant, is emptied."""
        self._reports.tell("solve_failed", f"the window was given up, and the last model stays: {error}")
        self._empty_window()

    @np.errstate(all="ignore")
    def _take(self, raw: np.ndarray) -> bool:
        """Returns whether a refit is needed at once."""
        taken = self._window.taken
        samples = self._conditioner.condition(raw, self._statistics.whitening)
        urgent = self._imputer.fill(samples, self._conditioner.channels.trusted)
        if urgent:
            self._statistics.start_over()
            self._detector = ChangeDetector(self._info.sample_rate)
        if len(samples) and self._imputer.any_used:
            urgent |= self._learn(samples)
        if self._window.count:
            renewed = self._statistics.update(self._imputer.used)
            share = (self._window.taken - taken) / self._window.count
            follow_level(self._level, self._conditioner.raw_mean, self._statistics.variances, share)
            if renewed:
                self._consider(renewed)
        return urgent

    def _consider(self, whitening: Whitening) -> None:
        self._oddities.consider(whitening, self._level)
        if self._model and not self._statistics.fitted and len(whitening.whitener) <= len(self._model.ids):
            # Only old samples' leaving empties a direction. That upsets the model, but is no change.
            self._detector.drop_suspicion()

    def _learn(self, samples: np.ndarray) -> bool:
        """Add conditioned samples to the window. Returns whether it began afresh."""
        whitening = self._statistics.whitening
        if not self._window.count:
            return self._sow(samples)
        # A suspicion holds refits back, so it is followed up even if the model no longer fits the window.
        watching = self._statistics.fitted or self._detector.suspicious
        if self._settings.detect_changes and self._model and whitening and watching:
            if change := self._detector.watch(samples, whitening.mean, self._model):
                return self._restart(change.samples, change.sensor)
            if self._detector.lagging:
                self._shorten_window()
        if self._settings.robust and whitening:
            sifted = self._screen.sift(samples, whitening)
            if self._screen.overwhelmed:
                return self._restart(len(samples), None)
            samples = sifted
        self._window.append(samples)
        return False

    def _shorten_window(self) -> None:
        window, before = self._window, self._window.count
        window.forget_before(window.taken - max(window.count // 2, 6 * self._fewest, window.slab_length))
        self._reports.count("drift", before - window.count)

    def _restart(self, samples: int, sensor: int | None) -> bool:
        if sensor is None:
            self._reports.tell("change", "the mixing has changed; learning it anew")
        else:
            self._reports.tell("change", "the mixing has changed at sensor {}; learning it anew", [sensor])
        self._empty_window()
        self._restarted = True
        self._sow(self._conditioner.start_over(samples))
        return True

    def _empty_window(self) -> None:
        self._window.forget_before(self._window.taken)
        self._statistics.start_over()
        self._imputer.forget()
        self._detector = ChangeDetector(self._info.sample_rate)
        self._screen = Screen(self._info.sample_rate, self._reports)

    def _sow(self, samples: np.ndarray) -> bool:
        """Start the window once there are enough samples to screen each other."""
        self._seed.append(samples)
        if sum(map(len, self._seed)) < self._fewest:
            return False
        seed, self._seed = np.concatenate(self._seed), []
        used = seed[:, self._imputer.used]
        if not np.ptp(used, axis=0).any():
            return False
        if self._settings.robust:
            kept = whiten_without_glitches(used)[2]
            self._reports.count("glitch", len(seed) - len(kept))
            seed = seed[kept]
        self._window.append(seed)
        return True
