"""What the gateway and the moments stage tell each other about a stream."""

from dataclasses import dataclass

from streamica.records import Event, Model, StreamInfo
from streamica.settings import Settings


@dataclass(frozen=True, eq=False)
class Opening:
    """Learn this stream. Sent again after each lost connection and each command."""

    run: str  # tells a repeated opening from a new stream of the same name
    info: StreamInfo
    settings: Settings
    live: bool
    start: int
    model: Model | None
    last_version: int = 0  # new models are numbered above this


@dataclass(frozen=True, eq=False)
class Progress:
    """Samples before `end` are learnt. If `settled`, they will lead to no further model."""

    run: str
    end: int
    settled: bool
    events: tuple[Event, ...] = ()
    model: Model | None = None
    solve_s: float | None = None
    refits_skipped: int = 0  # since the last report
    refusal: str = ""  # why the stream cannot be learnt at all
    frozen: bool = False  # the stage has heard that the stream is frozen
