"""What MNE leaves out of a BrainVision recording: its units, its pauses, and files that were renamed."""

import os
import re
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamica.errors import InputError


def open_raw(read: Callable[[Path], Any], header: Path) -> Any:
    """If the header names a file that is missing, MNE gets a copy that names those which are there."""
    is_whole = all((header.parent / _entry(header, key)).exists() for key in ("DataFile", "MarkerFile"))
    if is_whole and header.suffix.islower():  # MNE insists on lower case
        return read(header)
    data, markers = _linked(header, "DataFile", ".eeg"), marker_file(header)
    if data is None:
        raise InputError(
            f"{header.name} has DataFile={_entry(header, 'DataFile')}, which is not beside it, nor under "
            "the header's own name. Put the file there, or correct that line."
        )
    with TemporaryDirectory() as folder:
        copy, no_markers = Path(folder) / f"copy{header.suffix.lower()}", Path(folder) / "empty.vmrk"
        no_markers.touch()
        content = header.read_bytes()
        for key, file in {"DataFile": data, "MarkerFile": markers or no_markers}.items():
            line = os.fsencode(f"{key}={file.resolve()}").replace(b"\\", rb"\\")
            content = re.sub(rb"(?im)^%b *=[^\r\n]*" % key.encode(), line, content)
        copy.write_bytes(content)
        return read(copy)


def marker_file(header: Path) -> Path | None:
    return _linked(header, "MarkerFile", ".vmrk")


def omissions(header: Path) -> list[str]:
    named = _entry(header, "MarkerFile")
    return [f"The marker file {named} is missing."] if named and not marker_file(header) else []


def units(header: Path) -> list[str]:
    stated = re.findall(r"^Ch\d+=[^,]*,[^,]*,[^,\n]*,?([^,\n]*)", _text(header), re.MULTILINE)
    return [unit.strip().replace("\ufffd", "µ") or "µV" for unit in stated]


def segment_gaps(header: Path, rate: float) -> dict[int, int]:
    """Each pause is marked by a dated "New Segment"."""
    markers = marker_file(header)
    found = re.findall(r"=New Segment,[^,]*,(\d+),\d*,\d*,([12]\d{19})", _text(markers)) if markers else []
    starts = [(int(row) - 1, datetime.strptime(date, "%Y%m%d%H%M%S%f")) for row, date in found]
    return {
        row: round((date - last_date).total_seconds() * rate) - (row - last_row)
        for (last_row, last_date), (row, date) in pairwise(starts)
    }


def _linked(header: Path, key: str, usual_suffix: str) -> Path | None:
    """The file that the header names, or else the header's namesake, as renaming all three leaves it."""
    named = Path(_entry(header, key))
    suffix = named.suffix or usual_suffix
    places = (header.parent / named, *map(header.with_suffix, (suffix, suffix.lower(), suffix.upper())))
    return next((place for place in places if place.is_file()), None)


def _entry(header: Path, key: str) -> str:
    match = re.search(rf"(?im)^{key} *=(.*)", _text(header))
    return match[1].strip() if match else ""


def _text(path: Path) -> str:
    """The format has two encodings, and the file says which."""
    is_ansi = re.search(rb"(?im)^Codepage *= *ANSI", path.read_bytes())
    return path.read_text(encoding="cp1252" if is_ansi else "utf-8", errors="replace")
