"""Which columns are signals and which pass through, judged by their names and values."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamica.io.montage import positions
from streamica.io.recording import Column

IDLE = ("constant", "empty")
# Each pattern must match a whole name, in lower-case words and without its numbers.
_ROLES = {
    "time": r"(\w+ )*(time ?stamps?|date ?time)( \w+)*|((elapsed|rel\w*|abs\w*|unix|epoch|lsl|utc|local|system"
    r"|device|host|sample|sampling|recording|date|packet|log|gps|run) ?)*(times?|date|elapsed|clock|zeit|temps"
    r"|tiempo|datum|uhrzeit)( (s|secs?|seconds|ms|millis\w*|us|micros\w*|ns|min|utc|hz|elapsed|offset))*"
    r"|(seconds|secs?|millis\w*|micros|microseconds|nanoseconds)( elapsed)?",
    "counter": r"(\w+ )*(counter|index|idx)|(sample|packet|package|frame|row|record|seq|sequence|scan)s?"
    r"( ?(number|num|no|nr|id|count))?|unnamed|id|no|nr|#",
    "marker": r"(\w+ )*(markers?|triggers?|trig|stim|stimulus|stimulations?|events?|annotations?|labels?)"
    r"( \w+)*|sti|mk|mrk|trg|ttl|sync|class|target|condition|trial|epoch|subject|session|anomaly|change ?point",
    "status": r"(\w+ )*(status|battery|interpolated|validation|quality|cq|eq|hsi|impedance|rssi|checksum|flags?)"
    r"( \w+)*|digital( (channel|in|input|out|output))?( d)?|not used|unused|reserved|head ?band on",
}
# Beside EEG these are other sensors or derived values. Alone they may be what the user came to separate.
_AUXILIARY = re.compile(
    r"\b(aux\w*|acc[xyz]?|accel\w*|gyro\w*|mag[xyz]?|magnet\w*|quat\w*|mot|analog|other|ppg|pleth\w*|s[pa]o|gsr"
    r"|eda|resp\w*|temp|temperature|pulse|photic|optics|pow|pm|delta|theta|alpha|beta|gamma)\b"
)
_TYPES = {
    "eog": r"\b[hvlri]?eog[hvlr]?\b",
    "ecg": r"\b(ecg|ekg)\b",
    "emg": r"\bemg\b",
    "eeg": r"\b(eeg|exg)\b",
}


def words(name: str) -> str:
    """ "EEG.RawCq_2" as "eeg raw cq"."""
    return " ".join(re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name))).lower()


def by_name(columns: Sequence[Column]) -> list[Column]:
    """The columns, with the roles and types that their names imply."""
    on_scalp = _electrodes([column.name for column in columns])
    named = []
    for column, is_electrode in zip(columns, on_scalp, strict=True):
        text = words(re.sub(r"(?<=.)[(\[].*", "", column.name))
        role = next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, text)), "")
        kind = next((kind for kind, pattern in _TYPES.items() if re.search(pattern, text)), "")
        if column.type and (column.type != "eeg" or not kind):  # formats say "eeg" when they do not know
            kind = column.type
        named.append(
            replace(column, role=column.role or role, type="eeg" if is_electrode and not kind else kind)
        )
    if sum(column.type == "eeg" and not column.role for column in named) < 2:
        return named
    return [
        replace(column, role="auxiliary")
        if not column.role and _AUXILIARY.search(words(column.name))
        else column
        for column in named
    ]


def _electrodes(names: list[str]) -> np.ndarray:
    placed = ~np.isnan(positions(names)[:, 0])
    found = {name.lower() for name, known in zip(names, placed, strict=True) if known}
    # T1, P2 and the like also name temperatures and pressures, so they alone prove nothing.
    certain = any(not re.fullmatch(r"[a-z]\d+", name) for name in found) or {"o1", "o2"} <= found
    return placed & (certain or ({"c3", "c4"} <= found and "c1" not in found))


def by_values(values: np.ndarray, may_be_time: bool) -> str:
    """The role that a column's values give away: "empty", "constant", "counter", "time", "marker" or none."""
    values = values[np.isfinite(values)]
    if len(values) == 0:
        return "empty"
    if values.min() == values.max():
        return "constant"
    steps = np.diff(values)
    is_count = values.min() >= 0 and bool((values == np.rint(values)).all())
    is_since_1970 = any(
        values.min() * unit > 9e8 and values.max() * unit < 4e9 for unit in (1, 1e-3, 1e-6, 1e-9)
    )
    advances = np.mean(steps >= 0) > 0.97 and values[-1] > values[0]
    if advances and is_since_1970:
        return "time"
    if is_count and (np.mean(steps == 1) > 0.8 or np.mean(steps == 2) > 0.95):
        return "counter"
    if advances and may_be_time and np.mean(steps > 0) > 0.02:
        return "time"
    if not is_count or len(values) < 50:
        return ""
    is_stepwise = np.mean(steps != 0) < 0.02 and len(np.unique(values)) <= 16
    return "marker" if values.max() == 1 or np.mean(values == 0) > 0.9 or is_stepwise else ""
