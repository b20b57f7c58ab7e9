"""The daemon's configuration: a TOML file, overridden by flags."""

import contextlib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import ByteSize, Field, StrictInt, field_serializer

from streamica.errors import InputError
from streamica.settings import MAX_CHANNELS, NonNegative, Options, Positive, Settings

Count = Annotated[StrictInt, Field(ge=1)]
Size = Annotated[ByteSize, Field(ge=4096)]  # bytes, or text such as "50GB"
Text = Annotated[str, Field(min_length=1)]

_MOST_CHARACTERS = 4 * 2**20
_PATH_KEYS = ("input", "output", "model", "state", "record", "keys", "token_file")
_PIPE = re.compile(r"-(\?|$)")
_NOT_A_FILE = re.compile(rf"{_PIPE.pattern}|lsl:|sub:|brainflow:|mqtts?://")


class Stages(Options):
    """Where stages that are started one by one meet."""

    moments: Text | None = None
    solver: Text | None = None


class Limits(Options):
    """What the daemon takes on before it refuses a sender."""

    streams: Count = 1000
    absent_streams: Count = 1000  # whose checkpoints are kept
    channels: Annotated[Count, Field(le=MAX_CHANNELS)] = MAX_CHANNELS
    block_bytes: Count = 16 * 2**20
    window_bytes: Count = 16 * 2**30  # all streams' windows, models and queues together
    idle_s: Positive = 600.0  # a producer's stream is closed after this much silence


class LslOutlets(Options):
    """Which results are offered as LSL streams."""

    cleaned: bool = False
    sources: bool = False


class Config(Options):
    """Everything that `streamica run` and `streamica stage` can be told."""

    input: Text | None = None
    speed: NonNegative = 1.0
    wait_for_subscriber: bool = False
    stream: Text | None = None
    name: Text | None = None
    channels: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    sample_rate: Positive | None = None
    markers: tuple[Text, ...] = ()
    listen: Text | None = None
    output: Text | None = None
    publish: Text | None = None
    publish_samples: Text | None = None
    control: Text | None = None
    model: Path | None = None
    state: Path | None = None
    record: Path | None = None
    record_part: Size = ByteSize(2**30)
    record_limit: Size | None = None
    http: Text | None = None
    token_file: Path | None = None
    keys: Path | None = None
    scheduler: Text | None = None
    workers: Count | None = None
    hang_s: Positive = 10.0
    settings: Settings = Settings()
    streams: dict[str, Settings] = Field(default_factory=dict)
    stages: Stages = Stages()
    limits: Limits = Limits()
    lsl: LslOutlets = LslOutlets()

    @field_serializer("streams")
    def _only_own_keys(self, streams: dict[str, Settings]) -> dict[str, dict[str, Any]]:
        return {name: own.model_dump(exclude_unset=True) for name, own in streams.items()}

    @property
    def input_is_file(self) -> bool:
        return self.input is not None and not _NOT_A_FILE.match(self.input)

    @property
    def input_is_pipe(self) -> bool:
        return bool(_PIPE.match(self.input or ""))

    @property
    def output_is_pipe(self) -> bool:
        return bool(_PIPE.match(self.output or ""))

    @property
    def is_replay(self) -> bool:
        """Whether the daemon ends with its file or pipe."""
        return (self.input_is_file or self.input_is_pipe) and not self.listen

    def settings_for(self, stream: str, requested: dict[str, Any] | None = None) -> Settings:
        """[settings], overlaid by what the stream's producer requested and then by [streams.NAME]."""
        own = self.streams.get(stream, Settings()).model_dump(exclude_unset=True)
        return Settings.checked(self.settings.model_dump() | (requested or {}) | own)

    @classmethod
    def _describe_unknown(cls, table: list[str], key: str) -> str:
        if key in cls.model_fields:
            remedy = "Move it above the first [table]."
        elif homes := [name for name, options in _TABLES.items() if key in options.model_fields]:
            remedy = f"Move it under [{homes[0]}]."
        else:
            options = _TABLES.get(table[0], Settings) if table else cls
            remedy = options.guess(key) or "`streamica init -` lists the keys."
        heading = f"[{'.'.join(table)}]"
        return f"unknown key {key!r}{f' under {heading!r}' if table else ''}. {remedy}"


_TABLES: dict[str, type[Options]] = {
    "settings": Settings,
    "stages": Stages,
    "limits": Limits,
    "lsl": LslOutlets,
}


def load_config(path: Path | None = None, **flags: Any) -> Config:
    """Read a configuration. A flag is a top-level key or a stream setting; None and () mean not given."""
    given = {key: value for key, value in flags.items() if value not in (None, ())}
    for_streams = {key: given.pop(key) for key in Settings.model_fields if key in given}
    values = _read(Path(path)) if path else {}
    defaults = values.get("settings", {})
    streams = {name: own | for_streams for name, own in values.get("streams", {}).items()}
    config = Config.checked(values | given | {"settings": defaults | for_streams, "streams": streams})
    if config.markers and not str(config.input).startswith("lsl:"):
        raise InputError("--markers needs --input lsl:NAME, whose timestamps place them.")
    with contextlib.suppress(OSError):  # one of them does not exist
        if config.record and config.input_is_file and config.record.samefile(str(config.input)):
            raise InputError(f"{config.record} is both the input and the record. Record to another file.")
    return config


def _read(path: Path) -> dict[str, Any]:
    """The file's checked values, with its paths taken from the file's own folder."""
    try:
        values = _parse(path)
        Config.checked(values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for key in _PATH_KEYS:
        if key in values and not _NOT_A_FILE.match(values[key]):
            values[key] = str(path.parent / Path(values[key]).expanduser())
    return values


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
        if len(text) > _MOST_CHARACTERS:
            raise InputError("too large for a configuration (4 MiB). Give a recording with --input.")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{error.strerror}. `streamica init` writes a configuration.") from error
    except UnicodeDecodeError as error:
        raise InputError("not UTF-8 text. Save it as UTF-8; give a recording with --input.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"not valid TOML: {error}{_faulty_line(text, error)}.") from error


def _faulty_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Quoted in ASCII, which shows up no-break spaces and curly quotes."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    return f" in {line[:80]!a}" if line else ""
