"""How one stream is separated, and the limits on any stream."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, ValidationError

from streamica.errors import InputError

MAX_CHANNELS = 1024
MAX_SAMPLE_RATE = 10_000_000.0
MAX_REFIT_S = 10_000_000.0
MAX_WINDOW_BYTES = 4 * 2**30

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ContrastName = Literal["sica", "eml", "aml", "aeml", "massfoc", "mk", "ml", "mk-", "ml-"]
ContrastWeights = tuple[Literal["gamma", 1, -1], Annotated[float, Field(ge=0, le=1)]]


class Options(BaseModel):
    """Frozen values that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Validate `values`, with the first fault as a one-line error."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = error.errors()
        fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
        path = [str(part) for part in fault["loc"]]
        if fault["type"] == "extra_forbidden":
            raise InputError(cls._describe_unknown(path[:-1], path[-1]))
        if fault["type"] == "model_type":
            raise InputError(f"{'.'.join(path)!r} must be a table, such as [settings] or [streams.NAME].")
        key = ".".join(part for part in path if "[" not in part)
        raise InputError(f"setting {key} = {fault['input']!r} is not valid: {fault['msg']}.")

    @classmethod
    def _describe_unknown(cls, table: list[str], key: str) -> str:
        """`table` is the path to the nested values that hold the key."""
        return f"unknown setting {key!r}. {cls.guess(key) or 'Remove it.'}"

    @classmethod
    def guess(cls, key: str) -> str:
        """A question that names the nearest key, if any is near."""
        close = get_close_matches(key.lower(), cls.model_fields, n=1)
        return f"Did you mean {close[0]!r}?" if close else ""


class Settings(Options):
    """One stream's settings. Where a value is None, it is chosen from the channel count and rate."""

    solver: Literal["jacobi", "labica"] = "jacobi"
    contrast: ContrastName | ContrastWeights = "sica"
    n_components: Annotated[int, Field(ge=1)] | None = None
    window_s: Positive | None = None
    refit_s: Annotated[Positive, Field(le=MAX_REFIT_S)] = 1.0
    refine: bool = True
    robust: bool = True
    detect_changes: bool = True
    highpass_hz: NonNegative | None = None
    notch_hz: Positive | None = None
    remove: tuple[StrictInt | str, ...] = ()
    bads: tuple[str, ...] = ()
    frozen: bool = False

    @property
    def as_published(self) -> bool:
        """Whether to run a paper's algorithm and no more: no cells, and no directions left out as noise."""
        return not (self.refine or self.robust)

    def highpass_for(self, sample_rate: float) -> float:
        """The learning path's corner. LABICA has none by default: a high-pass blurs a source's bounds."""
        for name, frequency in (("highpass_hz", self.highpass_hz), ("notch_hz", self.notch_hz)):
            if frequency and frequency >= sample_rate / 2:
                raise InputError(f"{name} = {frequency:g} must be below half the rate, {sample_rate / 2:g}.")
        if self.highpass_hz is not None:
            return self.highpass_hz
        return 0.0 if self.solver == "labica" else min(1.0, sample_rate / 125)
