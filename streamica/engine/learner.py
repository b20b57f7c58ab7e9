"""The moments stage's state: from raw blocks to snapshots that a solver can work from.

Samples wait until the index reaches a multiple of `check_interval` and are then taken as one chunk, so block
size changes nothing.
"""

from dataclasses import replace

import numpy as np

from streamica.artefacts import labelling
from streamica.engine import schedule
from streamica.engine.conditioning.conditioner import Chunk, Conditioner
from streamica.engine.conditioning.imputation import Imputer
from streamica.engine.conditioning.noise import NoiseWatch
from streamica.engine.conditioning.oddities import Oddities
from streamica.engine.events import EventLog
from streamica.engine.refit.changes import Change, ChangeDetector
from streamica.engine.refit.frozen import Frozen
from streamica.engine.refit.policy import RefitPolicy
from streamica.engine.refit.snapshots import Gatherer
from streamica.engine.window.beginning import Beginning
from streamica.engine.window.slabs import Window
from streamica.errors import InputError
from streamica.ica.compiled import Vector, kernel
from streamica.records import Block, Event, Model, Snapshot, StreamInfo
from streamica.records.channels import ChannelStatus
from streamica.roles import signal_mask
from streamica.settings import Settings

_CANNOT_WHITEN = InputError, np.linalg.LinAlgError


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
        self._oddities = Oddities(self._events, model)
        self._conditioner = Conditioner(info, settings, self._events)
        self._window = Window(channels, capacity)
        relearn = min(capacity // 2, max(10 * channels**2, 2500))
        self._imputer = Imputer(signal_mask(info), self._window, relearn)
        self._detector = ChangeDetector(
            info.sample_rate, self._window, model.resume.change_baseline if model else None
        )
        self._noise = NoiseWatch(info, self._events)
        self._watchable = model is not None  # the latest model, or one before it, is of this mixing
        self._policy = RefitPolicy(self._window, self._refit_every)
        self._gatherer = Gatherer(self._window, settings, self._policy, model, self._conditioner)
        self._waiting, self._waiting_count = np.empty((self._interval, channels)), 0
        self._end: int | None = None
        self._level = np.zeros(channels)  # the raw mean: steady while it only jitters, but quick under drift
        self._beginning: Beginning | None = None
        self._stale = False  # the latest check added nothing to the window, or suspects a change
        self._changed = False  # a change has been told, and no model of the new mixing has come
        self._frozen: Frozen | None = None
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
        snapshot = Snapshot(self._info, self._settings, end, self._model, channel_status=self._statuses())
        if self._frozen and self._model:
            return replace(snapshot, frozen=self._frozen.published(snapshot.channel_status, self._changed))
        if self._window.count and self._imputer.any_used and not self._stale:
            level = self._level.copy() if self._conditioner.highpassed else None
            try:
                snapshot = self._gatherer.gather(snapshot, level, self._detector.baseline, self._changed)
            except _CANNOT_WHITEN as error:
                self._give_up(error)
        if snapshot.route == "hold" or not self._labelled:
            return snapshot
        wanted = labelling.samples_wanted(self._info, self._settings, self._model, end)
        return replace(snapshot, recent=self._window.latest(wanted)) if wanted else snapshot

    def adopt(self, model: Model) -> None:
        """Continue from the model that the last snapshot gave."""
        self._model = model
        if not self._frozen and self._gatherer.adopt(model):
            self._changed, self._watchable = False, True

    def configure(self, settings: Settings) -> None:
        """Take up `remove`, `bads` and `frozen`. What is frozen is the model that was adopted last."""
        model = self._frozen.original if self._frozen else self._model
        frozen = Frozen(model, settings.bads) if settings.frozen and model else None
        self._conditioner.channels.set_bads(settings.bads)
        if self._frozen and not frozen and self._changed:  # which has been told
            self._stop_watching()
        self._settings, self._frozen = settings, frozen
        self._labelled = labelling.applies(self._info, settings)

    def _statuses(self) -> tuple[ChannelStatus, ...]:
        statuses, noisy = self._conditioner.channels.statuses, self._noise.faults
        if not noisy:
            return statuses
        return tuple(noisy.get(c, status) if status == "ok" else status for c, status in enumerate(statuses))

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
        if self._frozen and self._model:
            self.due |= self._frozen.differs_from(self._model, self._statuses(), self._changed)
        elif may_refit and (self._model or self._window.count):
            self.due |= self._policy.refit_is_due(end, urgent)

    def _give_up(self, error: Exception) -> None:
        """A window that cannot be whitened, such as one that has gone constant, is emptied."""
        self._events.tell("solve_failed", f"the window was given up, and the last model stays: {error}")
        self._start_over(keep_window=False)

    def _start_over(self, keep_window: bool) -> None:
        """The one reset: the latest model no longer describes the stream."""
        self._gatherer.start_over()
        if not self._frozen:
            self._stop_watching()
        if not keep_window:
            self._window.forget_before(self._window.taken)
            self._imputer.forget()

    def _stop_watching(self) -> None:
        """Until there is a model of the stream as it now is."""
        self._detector, self._watchable = ChangeDetector(self._info.sample_rate, self._window), False

    @np.errstate(all="ignore")
    def _take(self, raw: np.ndarray, start: int) -> bool:
        """Returns whether a refit is needed at once."""
        taken = self._window.taken
        chunk = self._conditioner.condition(raw, start, self._gatherer.whitening)
        self._noise.inspect(raw, self._conditioner.channels.trusted)
        urgent = self._imputer.fill(chunk.samples, self._conditioner.channels.trusted)
        if urgent:
            self._start_over(keep_window=True)
        if self._imputer.any_used:
            urgent |= self._learn(chunk)
        if self._window.count:
            urgent |= self._drop_glitch_at_start()
            renewed = self._gatherer.update(self._imputer.used, self._model)
            share = min(1.0, (self._window.taken - taken) / self._window.count)
            _follow_level(self._level, self._conditioner.raw_mean, self._gatherer.variances, share)
            if renewed:
                self._oddities.consider(renewed, self._level)
        return urgent

    def _learn(self, chunk: Chunk) -> bool:
        """Add conditioned samples to the window. Returns whether it began afresh."""
        if not self._window.count:
            return self._begin_window(chunk)
        overwhelmed = self._conditioner.screen.overwhelmed
        change = self._watch(overwhelmed)
        if overwhelmed:
            change = change or Change(self._interval)
        if not change:
            self._window.append(*chunk)
            return False
        if not (self._frozen and self._changed):
            self._events.tell("change", _describe(change, bool(self._frozen)), change.sensors)
        self._start_over(keep_window=False)
        self._changed = True
        self._begin_window(self._conditioner.start_over(change.samples))
        return True

    def _watch(self, overwhelmed: bool) -> Change | None:
        detector, model = self._detector, self._frozen.served if self._frozen else self._model
        if not (model and self._settings.detect_changes and (self._watchable or self._frozen)):
            return None
        if self._frozen and self._frozen.lacks_channels(self._conditioner.channels.statuses):
            return None
        # On a slow stream a new mixing is in part taken for glitches, and short spans need no filter.
        samples = self._conditioner.kept if detector.slow else self._conditioner.watched
        change = detector.watch(samples, model, self._noise.loud, overwhelmed)
        if detector.lag:
            # Half the window, or less: as many samples as leave a sampling error of the lag's size.
            window, before = self._window, self._window.count
            kept = max(min(before // 2, round(8 / detector.lag)), 6 * self._fewest, window.slab_length)
            window.forget_before(window.taken - kept)
            self._events.count("drift", before - window.count)
        if self._frozen and self._changed:  # it has been told, and may have been put right
            if detector.calm:
                self._changed = False
                self._start_over(keep_window=False)
            return None
        return change

    def _begin_window(self, chunk: Chunk) -> bool:
        if not len(chunk.samples) or not np.ptp(chunk.samples[:, self._imputer.used], axis=0).any():
            return False
        self._window.append(*chunk)
        self._beginning = Beginning(self._window) if self._settings.robust else None
        return True

    def _drop_glitch_at_start(self) -> bool:
        window, whitening = self._window, self._gatherer.whitening
        if not (self._beginning and whitening and (end := self._beginning.glitch_end(whitening))):
            return False
        end += self._conditioner.ringing
        if window.count - end < self._fewest:
            return False
        self._events.count("glitch", end)
        sound = Chunk(*window.between(0, window.taken)).part(np.arange(end, window.count))
        self._start_over(keep_window=False)
        return self._begin_window(sound)


def _describe(change: Change, frozen: bool) -> str:
    what = ("the mixing has changed", "the mixing has changed at sensor {}", "sensors {} have been swapped")
    return what[len(change.sensors)] + (
        "; the frozen model no longer fits" if frozen else "; learning it anew"
    )


@kernel
def _follow_level(level: Vector, mean: Vector, variances: Vector, share: float) -> None:
    """Move `level` a `share` of the way to `mean`, and further if that has drifted beyond the signal."""
    excess = 0.0
    for c in range(len(level)):
        excess = max(excess, (mean[c] - level[c]) ** 2 / variances[c])
    for c in range(len(level)):
        level[c] += min(1.0, share * (1 + excess)) * (mean[c] - level[c])
