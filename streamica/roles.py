"""Which channels are signals, and which pass through: times, counters, triggers, flags and other sensors.

The rule reads names, types and units only, so it is the same for a file, a `Separator` and the daemon.
"""

import re
from collections.abc import Sequence

import numpy as np

from streamica.montage import positions
from streamica.records import StreamInfo
from streamica.units import parse

BIOSIGNALS = ("eeg", "eog", "ecg", "emg")
SIGNAL = "signal"  # the type of a channel that is to be separated whatever its name
PASSTHROUGH = "passthrough"  # and of one that is not
_MEG = ("mag", "grad")  # MNE's types; as a name, "mag" is a compass
_TIME_OF = (
    r"elapsed|rel\w*|abs\w*|unix|epoch|lsl|utc|local|system|device|host|sample|sampling|recording|date|packet"
)
_TIME = r"times?|date|elapsed|clock|zeit|temps|tiempo|datum|uhrzeit"
_TIME_IN = r"s|secs?|seconds|ms|millis\w*|us|µs|micros\w*|ns|min|utc|hz|elapsed|offset"
_MARKER = r"marks?|markers?|triggers?|trig|stim|stimulus|stimulations?|events?|annotations?|labels?"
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
        | digital (\s(ch|channel|in|input|out|output))? | not\sused|unused|reserved|head\s?band\son
        | {PASSTHROUGH} )""",
    re.VERBOSE,
)
_TYPE = re.compile(r"\b((?P<eog>[hvlri]?eog[hvlr]?|[lr]oc)|(?P<ecg>ecg|ekg)|(?P<emg>emg)|(?P<eeg>eeg|exg))\b")
# Beside EEG these are other sensors or derived values. Alone they may be what the user came to separate.
_AUXILIARY = re.compile(
    r"\b(aux\w*|acc[xyz]?|accel\w*|gyro\w*|mag[xyz]?|magnet\w*|quat\w*|mot|analog|other|ppg|pleth\w*|s[pa]o"
    r"|gsr|eda|resp\w*|temp|temperature|pulse|heart rate|photic|optics|pow|pm"
    r"|misc|etco|co wave|osat|pr|ibi|bursts|suppr|dc|\w*flow|cannula|thor\w*|chest|abd\w*|snor\w*"
    r"|pos|position|light|delta|theta|alpha|beta|gamma)\b|\$ a$"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_UNIT_PREFIX = re.compile(r"\b(milli|micro|nano) ")
_WORD = re.compile(r"[^\W\d_]+|#|\$(?=A\d)")  # Nihon Kohden's $A1 and $A2 are switches
_BIPOLAR = re.compile(r"^(\w{2,4})-[a-z]{1,3}(\d\d?|z)(-\d)?$", re.IGNORECASE)
_BRACKETED = re.compile(r"(?<=.)[(\[].*")


def words(name: str) -> str:
    """The lower-case words in a name: EEG.RawCq_2 gives "eeg raw cq", but milliSec is one word."""
    return _UNIT_PREFIX.sub(r"\1", " ".join(_WORD.findall(_CAMEL_HUMP.sub(" ", name))).lower())


def signal_mask(info: StreamInfo) -> np.ndarray:
    """Whether each channel is a signal to separate. At least one is."""
    roles = np.array(classify(info.channels, info.types, info.units)[0])
    # With no plain signal, names such as "Marker 1 X" must have misled. Times and counters are tried last.
    for mask in (roles == "", (roles != "time") & (roles != "counter")):
        if mask.any():
            return mask
    return np.ones(len(roles), dtype=bool)


def classify(
    names: Sequence[str], types: Sequence[str], units: Sequence[str], roles: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """Each channel's role and type, given those already known. A signal's role is empty.

    The other roles are "time", "counter", "marker", "status" and "auxiliary".
    """
    blank = [""] * len(names)
    texts = [words(_BRACKETED.sub("", name[:80])) for name in names]
    kinds = list(map(_type, types or blank, texts, _electrodes(names)))
    clues = [
        () if kind in (SIGNAL, *_MEG) else (text, words(kind[:80]))
        for text, kind in zip(texts, kinds, strict=True)
    ]
    found = [role or _role(clue) for role, clue in zip(roles or blank, clues, strict=True)]
    bases = [parse(unit).base for unit in units or blank]
    eeg = [base for base, kind, role in zip(bases, kinds, found, strict=True) if kind == "eeg" and not role]
    if len(eeg) > 1:
        in_volts = eeg.count("V") > 1
        for i, (kind, base) in enumerate(zip(kinds, bases, strict=True)):
            has_other_unit = in_volts and base != "V" and (not kind or (kind == "eeg" and base))
            if not found[i] and (has_other_unit or any(map(_AUXILIARY.search, clues[i]))):
                found[i] = "auxiliary"
    return found, kinds


def known_type(stated: str) -> str:
    """A type given as free text, if it tells anything: "ecg" for "EKG", "aux" for "AUX", none for "data"."""
    text = words(stated[:80])
    if match := _TYPE.search(text):
        return _group(match)
    return text if text == SIGNAL or _role([text]) or _AUXILIARY.search(text) else ""


def _role(clues: Sequence[str]) -> str:
    return next((_group(match) for match in map(_ROLE.fullmatch, clues) if match), "")


def _group(match: re.Match[str]) -> str:
    return next(name for name, text in match.groupdict().items() if text)


def _type(stated: str, text: str, is_electrode: bool) -> str:
    stated = stated.lower()
    if stated not in ("", "eeg"):  # formats say "eeg" when they do not know
        return stated
    named = [_group(match) for match in _TYPE.finditer(text)]  # "EEG EOG1" is an EOG
    return named[-1] if named else "eeg" if is_electrode else stated


def _electrodes(names: Sequence[str]) -> np.ndarray:
    is_plain = ~np.isnan(positions(names)[:, 0])
    names = [
        name if plain else _BIPOLAR.sub(r"\1", name) for name, plain in zip(names, is_plain, strict=True)
    ]
    placed = ~np.isnan(positions(names)[:, 0])
    found = {name.lower() for name, known in zip(names, placed, strict=True) if known}
    # T1, P2 and the like also name temperatures and pressures, so they alone prove nothing.
    certain = any(not re.fullmatch(r"[a-z]\d+", name) for name in found) or {"o1", "o2"} <= found
    return placed & (certain or ({"c3", "c4"} <= found and "c1" not in found))
