"""What a column is, judged by its name and values: a signal of some type, or one to pass through."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamica.io.clock import unix_unit
from streamica.io.recording import Column
from streamica.montage import positions

_BIOSIGNALS = ("eeg", "eog", "ecg", "emg")
_MOST_VOLTS = 0.005  # EEG that swings more than this is in microvolts
_TIME_OF = (
    r"elapsed|rel\w*|abs\w*|unix|epoch|lsl|utc|local|system|device|host|sample|sampling|recording|date|packet"
)
_TIME = r"times?|date|elapsed|clock|zeit|temps|tiempo|datum|uhrzeit"
_TIME_IN = r"s|secs?|seconds|ms|millis\w*|us|µs|micros\w*|ns|min|utc|hz|elapsed|offset"
_MARKER = r"markers?|triggers?|trig|stim|stimulus|stimulations?|events?|annotations?|labels?"
_STATUS = r"status|battery|interpolated|validation|quality|cq|eq|hsi|impedance|rssi|checksum|flags?"
# It must match a whole name, in lower-case words and without its numbers.
_ROLE = re.compile(
    rf"""(?P<time> (\w+\s)* (time\s?stamps?|date\s?time) (\s\w+)*
        | (({_TIME_OF})\s?)* ({_TIME}) (\s({_TIME_IN}))*
        | (seconds|secs?|millis\w*|micros|microseconds|nanoseconds) (\selapsed)? )
    | (?P<counter> (\w+\s)* (counter|index|idx) | unnamed|id|no|nr|[#]
        | (sample|packet|package|frame|row|record|seq|sequence|scan)s? (\s?(number|num|no|nr|id|count))? )
    | (?P<marker> (\w+\s)* ({_MARKER}) (\s\w+)*
        | sti|mk|mrk|trg|ttl|sync|class|target|condition|trial|epoch|subject|session|anomaly|change\s?point )
    | (?P<status> (\w+\s)* ({_STATUS}) (\s\w+)*
        | digital (\s(ch|channel|in|input|out|output))? | not\sused|unused|reserved|head\s?band\son )""",
    re.VERBOSE,
)
_TYPE = re.compile(r"\b((?P<eog>[hvlri]?eog[hvlr]?)|(?P<ecg>ecg|ekg)|(?P<emg>emg)|(?P<eeg>eeg|exg))\b")
# Beside EEG these are other sensors or derived values. Alone they may be what the user came to separate.
_AUXILIARY = re.compile(
    r"\b(aux\w*|acc[xyz]?|accel\w*|gyro\w*|mag[xyz]?|magnet\w*|quat\w*|mot|analog|other|ppg|pleth\w*|s[pa]o"
    r"|gsr|eda|resp\w*|temp|temperature|pulse|heart rate|photic|optics|pow|pm"
    r"|delta|theta|alpha|beta|gamma)\b"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_UNIT_PREFIX = re.compile(r"\b(milli|micro|nano) ")
_WORD = re.compile(r"[^\W\d_]+|#")
_BRACKETED = re.compile(r"(?<=.)[(\[].*")


def words(name: str) -> str:
    """The lower-case words in a name: EEG.RawCq_2 gives "eeg raw cq", but milliSec is one word."""
    return _UNIT_PREFIX.sub(r"\1", " ".join(_WORD.findall(_CAMEL_HUMP.sub(" ", name))).lower())


def by_name(columns: Sequence[Column]) -> list[Column]:
    """The columns, with the roles and types that their names imply."""
    texts = [words(_BRACKETED.sub("", column.name[:80])) for column in columns]
    on_scalp = _electrodes([column.name for column in columns])
    roles = [c.role or _group(_ROLE.fullmatch(text)) for c, text in zip(columns, texts, strict=True)]
    types = list(map(_type, columns, texts, on_scalp))
    if sum(kind == "eeg" and not role for kind, role in zip(types, roles, strict=True)) > 1:
        roles = [
            r or ("auxiliary" if _AUXILIARY.search(t) else "") for r, t in zip(roles, texts, strict=True)
        ]
    return [
        column if (role, kind) == (column.role, column.type) else replace(column, role=role, type=kind)
        for column, role, kind in zip(columns, roles, types, strict=True)
    ]


def _group(match: re.Match[str] | None) -> str:
    return next(name for name, text in match.groupdict().items() if text) if match else ""


def _type(column: Column, text: str, is_electrode: bool) -> str:
    if column.type not in ("", "eeg"):  # formats say "eeg" when they do not know
        return column.type
    named = [_group(match) for match in _TYPE.finditer(text)]  # "EEG EOG1" is an EOG
    return named[-1] if named else "eeg" if is_electrode else column.type


def _electrodes(names: list[str]) -> np.ndarray:
    placed = ~np.isnan(positions(names)[:, 0])
    found = {name.lower() for name, known in zip(names, placed, strict=True) if known}
    # T1, P2 and the like also name temperatures and pressures, so they alone prove nothing.
    certain = any(not re.fullmatch(r"[a-z]\d+", name) for name in found) or {"o1", "o2"} <= found
    return placed & (certain or ({"c3", "c4"} <= found and "c1" not in found))


def lsl_column(label: str, unit: str, kind: str) -> Column:
    """A channel as LSL describes it, in an XDF file or live."""
    kind = kind.lower()
    role = "marker" if kind in ("stim", "trigger", "marker", "markers") else ""
    return Column(label, unit, kind if kind in _BIOSIGNALS else "", role)


def by_values(values: np.ndarray, may_be_time: bool = False) -> str:
    """The role that a column's values give away: "empty", "constant", "counter", "time", "marker" or none."""
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return "empty"
    low, high = values.min(), values.max()
    if low == high:
        return "constant"
    if low < 0 and values[0] != low:  # as most signals are; a time may be negative, but starts at its least
        return ""
    steps = np.diff(values)
    is_count = low >= 0 and bool((values == np.rint(values)).all())
    advances = values[-1] > values[0] and _share(steps >= 0) > 0.97
    if advances and (unit := unix_unit(low)) and unit == unix_unit(high):
        return "time"
    if is_count and (_share(steps == 1) > 0.8 or _share(steps == 2) > 0.95):
        return "counter"
    if advances and (_share(steps > 0) > 0.02 if may_be_time else _is_steady(steps)):
        return "time"
    if not is_count or len(values) < 50:
        return ""
    is_stepwise = _share(steps != 0) < 0.02 and len(np.unique(values)) <= 16
    return "marker" if high == 1 or _share(values == 0) > 0.9 or is_stepwise else ""


def is_slower(values: np.ndarray) -> bool:
    """Whether a column comes from a slower sensor, whose rows between readings are held, zero or empty."""
    rows = np.flatnonzero(np.isfinite(values) & (values != 0))
    readings = rows[1:][np.diff(values[rows]) != 0]
    return len(readings) > 10 and _share(np.diff(readings) == 1) < 0.05


def _share(flags: np.ndarray) -> float:
    return np.count_nonzero(flags) / len(flags)


def _is_steady(steps: np.ndarray) -> bool:
    usual = np.median(steps)
    return len(steps) > 8 and _share(np.abs(steps - usual) < 0.3 * usual) > 0.95


def with_eeg_units(columns: list[Column], swings: list[float]) -> list[Column]:
    """Text exports rarely state that they hold microvolts, and MNE would assume volts. The size tells."""
    unstated = [swing for c, swing in zip(columns, swings, strict=True) if _is_biosignal(c) and not c.unit]
    unit = "µV" if unstated and np.median(unstated) > _MOST_VOLTS else "V"
    return [replace(c, unit=unit) if _is_biosignal(c) and not c.unit else c for c in columns]


def _is_biosignal(column: Column) -> bool:
    return column.type in _BIOSIGNALS and not column.role
