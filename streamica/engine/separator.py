"""The whole pipeline in one object."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from streamica import kernels
from streamica.blocks import BlockChecker
from streamica.engine.demixer import Demixer
from streamica.engine.learner import Learner
from streamica.engine.refit.solver import solve
from streamica.engine.refit.transfer import transfer
from streamica.engine.schedule import check_interval
from streamica.errors import InputError
from streamica.ica.threads import one_blas_thread
from streamica.records import Block, Event, Model, StreamInfo, numbered_channels
from streamica.records.model import SavedModel
from streamica.settings import MAX_CHANNELS, Settings


class Output(NamedTuple):
    """What one pushed block gave."""

    sources: np.ndarray | None  # (samples, k), in the order of `model.ids`; None until there is a model
    cleaned: np.ndarray  # (samples, n): the input less the removed components
    events: list[Event]


class Separator:
    """Live separation with no sockets, threads or clock: push samples, get sources.

    `channels` is a count or a list of names. Counters, triggers and the like pass through, judged by their
    names, `types` and `units`; the type "signal" has a channel separated whatever its name. Further
    keywords are fields of `Settings`. Each sample is separated by the latest model learnt before it, so
    block size changes no result.

    `model`, from `load_model`, applies from the first sample, and is learnt on from unless `frozen`. What
    was removed when it was saved is removed again, unless `remove` is given.
    """

    def __init__(
        self,
        channels: int | Sequence[str],
        sample_rate: float,
        solver: str = "jacobi",
        window_s: float | None = None,
        refit_s: float = 1.0,
        refine: bool = True,
        remove: Sequence[int | str] | None = None,
        *,
        bads: Sequence[str] = (),
        model: Model | None = None,
        frozen: bool = False,
        types: Sequence[str] = (),
        units: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        if isinstance(channels, Integral) and 0 < int(channels) <= MAX_CHANNELS:
            channels = numbered_channels(int(channels))
        if isinstance(channels, str) or not np.iterable(channels):
            raise InputError(
                f"channels must be a count from 1 to {MAX_CHANNELS} or a list of names, not {channels!r}."
            )
        settings |= {"solver": solver, "window_s": window_s, "refit_s": refit_s, "refine": refine}
        if model is not None and not isinstance(model, Model):
            raise InputError(f"model must be what load_model(path) returns, not a {type(model).__name__}.")
        if remove is None:
            remove = model.remove if isinstance(model, SavedModel) else ()
        settings |= {"remove": _as_entries(remove), "bads": _as_entries(bads), "frozen": frozen}
        self._begin(
            StreamInfo(tuple(map(str, channels)), float(sample_rate), units=tuple(units), types=tuple(types)),
            Settings.checked(settings),
            model,
        )

    @classmethod
    def for_stream(cls, info: StreamInfo, settings: Settings, model: Model | None = None) -> Self:
        """A separator for a described stream, which can use its channels' types and units."""
        separator = cls.__new__(cls)
        separator._begin(info, settings, model)
        return separator

    def _begin(self, info: StreamInfo, settings: Settings, model: Model | None = None) -> None:
        self.info, self.settings = info, settings
        self._demixer = Demixer(info, settings.remove)
        self._untold: list[Event] = []  # until the first push
        if model:
            model, self._untold = transfer(model, info, settings.bads)
            self._untold += self._demixer.adopt(model)
        elif settings.frozen:
            raise InputError("frozen=True needs a model. Pass one as model=, or call freeze() later.")
        self._learner = Learner(info, settings, model)
        self._interval = check_interval(info, settings)
        self._checker = BlockChecker(info.channels)
        self._end = 0
        self._prepare_kernels()

    def _prepare_kernels(self) -> None:
        parts = kernels.LEARNING + kernels.CLEANING * bool(self.settings.remove)
        kernels.prepare(parts, labica=self.settings.solver == "labica")

    @property
    def model(self) -> Model | None:
        """The latest model."""
        return self._demixer.published

    @property
    def removed(self) -> tuple[int, ...]:
        """The ids of the components that `cleaned` now lacks."""
        return self._demixer.removed

    def set_remove(self, remove: Sequence[int | str]) -> None:
        """Change what is removed from the next sample on."""
        self._change(remove=_as_entries(remove))

    def set_bads(self, bads: Sequence[str]) -> None:
        """Change which channels are not learnt from. A frozen model gets their prediction from the others."""
        self._change(bads=_as_entries(bads))

    def freeze(self) -> None:
        """Hold the model and what it removes. Faults and changes are still reported."""
        if self.model is None:
            raise InputError("there is no model to freeze yet. Push more samples first.")
        self._change(frozen=True)

    def unfreeze(self) -> None:
        """Learn again, from the window as it now is."""
        self._change(frozen=False)

    def _change(self, **changes: Any) -> None:
        """After an `InputError`, nothing has changed."""
        settings = Settings.checked(self.settings.model_dump() | changes)
        if "remove" in changes:
            self._demixer.set_remove(settings.remove)
        self._learner.configure(settings)
        self.settings = settings
        self._prepare_kernels()

    def push(self, samples: ArrayLike, start: int | None = None) -> Output:
        """Separate and learn from (samples, channels). A `start` past the last block's end is a gap."""
        block = self._checker.block(samples, self._end, start, None)
        samples = block.samples
        after_gap, self._end = block.start > self._end, block.start + len(samples)
        if block.start % self._interval + len(samples) < self._interval and not (after_gap or self._untold):
            return Output(*self._demixer.apply(samples), self._learner.push(block))
        return self._push_across_checks(block)

    @one_blas_thread()
    def _push_across_checks(self, block: Block) -> Output:
        pieces, events, self._untold = [], self._untold, []
        for piece in block.split(self._interval) if len(block.samples) else [block]:
            pieces.append((self.model.ids if self.model else (), *self._demixer.apply(piece.samples)))
            events += self._learner.push(piece)
            if self._learner.due:
                events += self._refit()
        if len(pieces) == 1 and (self.model is None or pieces[0][0] == self.model.ids):
            return Output(*pieces[0][1:], events)
        return Output(self._joined_sources(pieces), np.concatenate([piece[2] for piece in pieces]), events)

    def _refit(self) -> list[Event]:
        solution = solve(self._learner.snapshot())
        if solution.model is None:
            return list(solution.events)
        self._learner.adopt(solution.model)
        return [*solution.events, *self._demixer.adopt(solution.model)]

    def _joined_sources(self, pieces: list[tuple[tuple[int, ...], Any, np.ndarray]]) -> np.ndarray | None:
        """Columns follow the latest model's ids. A component is NaN before it existed."""
        if self.model is None or not any(ids for ids, _, _ in pieces):
            return None
        parts, wanted = [], self.model.ids
        for ids, sources, cleaned in pieces:
            if ids != wanted:
                known, sources = sources, np.full((len(cleaned), len(wanted)), np.nan)
                for column, component in enumerate(ids):
                    if component in wanted:
                        sources[:, wanted.index(component)] = known[:, column]
            parts.append(sources)
        return np.concatenate(parts)


def _as_entries(given: Sequence[int | str]) -> tuple[int | str, ...]:
    entries = [given] if isinstance(given, str | Integral) else given
    return tuple(int(entry) if isinstance(entry, Integral) else entry for entry in entries)
