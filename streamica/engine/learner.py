"""The moments stage's state: from raw blocks to snapshots that a solver can work from.

Samples wait until the index reaches a multiple of `check_interval` and are then taken as one chunk, so block
size changes nothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamica.artefacts import labelling
from streamica.engine import schedule
from streamica.engine.conditioning.conditioner import Chunk, Conditioner
from streamica.engine.conditioning.imputation import Imputer
from streamica.engine.conditioning.oddities import Oddities
from streamica.engine.events import EventLog
from streamica.engine.refit.changes import ChangeDetector
from streamica.engine.refit.policy import RefitPolicy
from streamica.engine.refit.snapshots import Statistics
from streamica.engine.refit.states import GOOD_DB
from streamica.engine.refit.transfer import bridged
from streamica.engine.window.slabs import Window
from streamica.errors import InputError
from streamica.ica.outliers import glitches_among
from streamica.ica.sample_checks import follow_level
from streamica.ica.whitening import Whitening
from streamica.records import Block, Event, Model, ModelState, Snapshot, StreamInfo
from streamica.records.channels import LOST, named
from streamica.roles import signal_mask
from streamica.settings import Settings

_CANNOT_WHITEN = InputError, np.linalg.LinAlgError
_LAST_SECOND_LOOK = 64  # in lengths of the first samples


class _Frozen(NamedTuple):
    original: Model
    served: Model  # with the channels bridged that have been marked bad since


class Learner:
    """Conditions a stream, keeps its window and says when a refit is `due`.

    While frozen it does all that too, but what falls due is only the same model with other statuses.
    """

    def __init__(self, info: StreamInfo, settings: Settings, model: Model | None = None) -> None:
        channels, capacity = len(info.channels), schedule.window_samples(info, settings)
        self.due = False
        self._info, self._settings, self._model = info, settings, model
        self._interval = schedule.check_interval(info, settings)
        self._refit_every = self._interval * schedule.checks_per_refit(info, settings)
        self._fewest = schedule.first_window(info, settings)
        self._events = EventLog(info)
        self._oddities = Oddities(self._events)
        self._conditioner = Conditioner(info, settings, self._events)
        self._window = Window(channels, capacity)
        relearn = min(capacity // 2, max(10 * channels**2, 2500))
        self._imputer = Imputer(signal_mask(info), self._window, relearn)
        self._detector = ChangeDetector(info.sample_rate, model.resume.change_baseline if model else None)
        self._policy = RefitPolicy(self._window, self._refit_every)
        self._statistics = Statistics(self._window, settings, self._policy, model, self._conditioner)
        self._waiting, self._waiting_count = np.empty((self._interval, channels)), 0
        self._end: int | None = None
        self._level = np.zeros(channels)  # the raw mean: steady while it only jitters, but quick under drift
        # How many samples began the window, unjudged; and at which count of it they are looked at again.
        self._unjudged = self._second_look = 0
        self._stale = self._changed = False
        self._frozen: _Frozen | None = None
        self.configure(settings)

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
        return self._events.take() if checked else []

    @np.errstate(all="ignore")
    def snapshot(self) -> Snapshot:
        """What the next solve needs. Clears `due`."""
        self.due, end = False, self._events.sample
        statuses = self._conditioner.channels.statuses
        snapshot = Snapshot(self._info, self._settings, end, self._model, channel_status=statuses)
        if self._frozen and self._model:
            return replace(snapshot, frozen=replace(self._frozen.served, state=self._frozen_state()))
        if self._window.count and self._imputer.any_used and not self._stale:
            level = self._level.copy() if self._conditioner.highpassed else None
            try:
                snapshot = self._statistics.gather(snapshot, level, self._detector.baseline, self._changed)
            except _CANNOT_WHITEN as error:
                self._give_up(error)
        wanted = snapshot.route != "hold" and labelling.samples_wanted(
            self._info, self._settings, self._model, end
        )
        return replace(snapshot, recent=self._window.latest(wanted)) if wanted else snapshot

    def adopt(self, model: Model) -> None:
        """Continue from the model that the last snapshot gave."""
        self._model = model
        if not self._frozen and self._statistics.adopt(model):
            self._changed = False

    def configure(self, settings: Settings) -> None:
        """Take up `remove`, `bads` and `frozen`. What is frozen is the model that was adopted last."""
        model, frozen = self._frozen.original if self._frozen else self._model, None
        if settings.frozen and model:
            frozen = _Frozen(model, bridged(model, named(settings.bads, self._info.channels)))
        self._conditioner.channels.set_bads(settings.bads)
        self._settings, self._frozen = settings, frozen

    def _frozen_state(self) -> ModelState:
        """A frozen model is stale while the stream is not the one that it describes."""
        assert self._frozen
        lost = [status in LOST for status in self._conditioner.channels.statuses]
        unfit = self._changed or (any(lost) and self._frozen.served.unmixing[:, lost].any())
        if unfit or self._frozen.served.state != "stale":
            return "stale" if unfit else self._frozen.served.state
        return "good" if self._frozen.served.quality_db.max() >= GOOD_DB else "undetermined"

    def _cross_gap(self, start: int) -> None:
        if self._end is None:
            return
        if start < self._end:
            raise InputError(f"a block starts at sample {start}, before the last one's end, {self._end}.")
        self._events.count("gap", start - self._end)
        if self._waiting_count:
            # Gaps can hide the indices at which refits fall due, but not for long.
            self._check(self._end, may_refit=self._end > self._policy.next_refit + 3 * self._refit_every)
        self._events.sample = start

    def _check(self, end: int, may_refit: bool = True) -> None:
        self._events.sample = end
        raw, self._waiting_count = self._waiting[: self._waiting_count], 0
        taken, urgent = self._window.taken, False
        try:
            urgent = self._take(raw, end - len(raw))
        except _CANNOT_WHITEN as error:
            self._give_up(error)
        self._stale = not urgent and (self._window.taken == taken or self._detector.suspicious)
        if self._frozen and (model := self._model):
            statuses, served = self._conditioner.channels.statuses, self._frozen.served
            self.due |= (statuses, self._frozen_state()) != (model.channel_status, model.state)
            self.due |= not np.array_equal(served.unmixing, model.unmixing)
        elif may_refit and (self._model or self._window.count):
            self.due |= self._policy.refit_is_due(end, urgent)

    def _give_up(self, error: Exception) -> None:
        """A window that cannot be whitened, such as one that has gone constant, is emptied."""
        self._events.tell("solve_failed", f"the window was given up, and the last model stays: {error}")
        self._start_over(keep_window=False)

    def _start_over(self, keep_window: bool) -> None:
        """The one reset: the latest model no longer describes the stream."""
        self._statistics.start_over()
        self._detector = ChangeDetector(self._info.sample_rate)
        if not keep_window:
            self._window.forget_before(self._window.taken)
            self._imputer.forget()

    @np.errstate(all="ignore")
    def _take(self, raw: np.ndarray, start: int) -> bool:
        """Returns whether a refit is needed at once."""
        taken = self._window.taken
        chunk = self._conditioner.condition(raw, start, self._statistics.whitening)
        urgent = self._imputer.fill(chunk.samples, self._conditioner.channels.trusted)
        if urgent:
            self._start_over(keep_window=True)
        if self._imputer.any_used:
            urgent |= self._learn(chunk)
        if self._window.count:
            urgent |= self._drop_glitch_at_start()
            renewed = self._statistics.update(self._imputer.used, self._model)
            share = min(1.0, (self._window.taken - taken) / self._window.count)
            follow_level(self._level, self._conditioner.raw_mean, self._statistics.variances, share)
            if renewed:
                self._consider(renewed)
        return urgent

    def _consider(self, whitening: Whitening) -> None:
        self._oddities.consider(whitening, self._level)
        if self._model and not self._statistics.fitted and len(whitening.whitener) <= len(self._model.ids):
            # Only old samples' leaving empties a direction. That upsets the model, but is no change.
            self._detector.drop_suspicion()

    def _learn(self, chunk: Chunk) -> bool:
        """Add conditioned samples to the window. Returns whether it began afresh."""
        whitening, conditioner = self._statistics.whitening, self._conditioner
        if not self._window.count:
            return self._begin_window(chunk)
        # A suspicion holds refits back, so it is followed up even if the model no longer fits the window.
        watching = self._settings.detect_changes and (self._statistics.fitted or self._detector.suspicious)
        if watching and self._model and whitening:
            if change := self._detector.watch(conditioner.watched, whitening.mean, self._model):
                return self._follow_change(change.samples, change.sensor)
            if self._detector.lagging:
                self._shorten_window()
        if conditioner.screen.overwhelmed:
            return self._follow_change(self._interval, None)
        self._window.append(*chunk)
        return False

    def _shorten_window(self) -> None:
        window, before = self._window, self._window.count
        window.forget_before(window.taken - max(window.count // 2, 6 * self._fewest, window.slab_length))
        self._events.count("drift", before - window.count)

    def _follow_change(self, samples: int, sensor: int | None) -> bool:
        if sensor is None:
            self._events.tell("change", "the mixing has changed; learning it anew")
        else:
            self._events.tell("change", "the mixing has changed at sensor {}; learning it anew", [sensor])
        self._start_over(keep_window=False)
        self._changed = True
        self._begin_window(self._conditioner.start_over(samples))
        return True

    def _begin_window(self, chunk: Chunk) -> bool:
        if not len(chunk.samples) or not np.ptp(chunk.samples[:, self._imputer.used], axis=0).any():
            return False
        self._window.append(*chunk)
        self._unjudged = self._window.count if self._settings.robust else 0
        self._second_look = 4 * self._unjudged
        return True

    def _drop_glitch_at_start(self) -> bool:
        """A glitch that filled the first samples had nothing to be judged by. Now it has."""
        window, whitening = self._window, self._statistics.whitening
        if not (0 < self._second_look <= window.count and whitening):
            return False
        young = not window.full and window.count < _LAST_SECOND_LOOK * self._unjudged
        self._second_look = window.count * 3 // 2 * young
        chunk = Chunk(*window.between(0, window.taken))
        marked = glitches_among(chunk.samples, whitening, window.whitened(whitening)[0])
        if not marked[: self._unjudged].any():
            return False
        end = marked.argmax() + marked[marked.argmax() :].argmin() + self._conditioner.ringing
        if window.count - end < self._fewest:
            return False
        self._events.count("glitch", int(end))
        sound = chunk.part(np.arange(end, window.count))
        self._start_over(keep_window=False)
        return self._begin_window(sound)
