"""Units as files and devices spell them: "uV", "µV", "microvolt", "Millivolts"."""

import re
from typing import NamedTuple

_FACTORS = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_PREFIXES = {"kilo": "k", "milli": "m", "micro": "u", "nano": "n", "pico": "p", "femto": "f"}
# Micro in two alphabets, then as UTF-8, Shift JIS and Latin-1 look when each is taken for another encoding.
_PREFIXES |= dict.fromkeys(["µ", "\u03bc", "âµ", "\x83ê", "\ufffd"], "u")
_UNIT = re.compile(
    rf"(?i:(?P<prefix>{'|'.join([*_PREFIXES, *_FACTORS])})[ _-]?)"
    r"(?:(?P<V>(?i:v|vol|volts?))|(?P<T>T|(?i:teslas?))|(?P<S>S|(?i:siemens)))(?P<per>/m)?"
)


class Unit(NamedTuple):
    prefix: str  # in ASCII
    base: str  # one that MNE works in: "V", "T", "T/m" or "S". A unit that is none of those is its own base


def parse(unit: str) -> Unit:
    if not (match := _UNIT.fullmatch(unit.strip())):
        return Unit("", unit.strip())
    prefix = match["prefix"].lower()
    base = next(base for base in "VTS" if match[base])
    return Unit(_PREFIXES.get(prefix, prefix), base + (match["per"] or ""))


def si_factor(unit: str) -> float:
    """What turns values in `unit` into its base."""
    return _FACTORS[parse(unit).prefix]


def symbol(unit: str) -> str:
    """The short spelling that other programs understand: "uV" for "microvolts"."""
    return "".join(parse(unit))


def evident_voltage(swing: float) -> str:
    """The unit of a biosignal that usually swings this far from its level, or "" if that could be several.

    Such signals swing by microvolts to a few millivolts, so only neighbouring units come close.
    """
    return "V" if swing < 0.003 else "mV" if swing < 0.3 else "µV" if 2 < swing < 3000 else ""
