"""The header's free text on the person and the filters, to and from the terms that MNE uses."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_SEXES = "XMF"  # in the order of MNE's codes
_NAME_PARTS = {2: ("first_name", "last_name"), 3: ("first_name", "middle_name", "last_name")}
_MEASURES = {"hand": int, "height": float, "weight": float}
_FILTER = re.compile(r"\b([HL]P) ?: ?(\d+(?:[.,]\d+)?) ?(k?)(?![\d.,]| ?s)", re.IGNORECASE)


def date_field(day: date | None) -> str:
    return f"{day.day:02}-{_MONTHS[day.month - 1]}-{day.year}" if day else "X"


def read_subject(patient: str) -> dict[str, Any]:
    """EDF+ gives a code, sex, birthday and name, with X for what is unknown. Plain EDF gives any text."""
    fields = patient.split()
    if len(fields) < 4 or fields[1] not in tuple(_SEXES):
        return {"his_id": patient} if patient else {}
    code, sex, birthday, name, *more = fields
    parts = name.split("_")
    keys = _NAME_PARTS.get(len(parts))
    subject: dict[str, Any] = dict(zip(keys, parts, strict=True)) if keys else {"last_name": name}
    subject |= {"his_id": code, "sex": _SEXES.index(sex)}
    with suppress(ValueError):
        day, month, year = birthday.upper().split("-")
        subject["birthday"] = date(int(year), _MONTHS.index(month) + 1, int(day))
    for key, _, value in (entry.partition("=") for entry in more):
        with suppress(KeyError, ValueError):
            subject[key] = _MEASURES[key](value)
    return {key: value for key, value in subject.items() if value not in ("X", 0)}


def patient_field(subject: Mapping[str, Any]) -> str:
    name = "_".join(filter(None, map(subject.get, _NAME_PARTS[3])))
    sex = _SEXES[subject["sex"]] if subject.get("sex") in (1, 2) else ""
    fields = [subject.get("his_id", ""), sex, date_field(subject.get("birthday")), name]
    measures = [f"{key}={subject[key]:g}" for key in _MEASURES if subject.get(key)]
    return " ".join([*(field.replace(" ", "_") or "X" for field in fields), *measures])


def read_passband(prefilters: Iterable[str]) -> tuple[float, float]:
    """The band that all of these signals pass, in hertz. An edge that none states is 0."""
    edges: dict[str, list[float]] = {"HP": [], "LP": []}
    for kind, number, kilo in _FILTER.findall("\n".join(prefilters)):
        edges[kind.upper()].append(float(number.replace(",", ".")) * (1000 if kilo else 1))
    return max(edges["HP"], default=0.0), min(filter(None, edges["LP"]), default=0.0)


def prefilter_field(passband: tuple[float, float]) -> str:
    return " ".join(f"{kind}:{edge:g}Hz" for kind, edge in zip(("HP", "LP"), passband, strict=True) if edge)
