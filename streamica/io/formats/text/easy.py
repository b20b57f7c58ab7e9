"""The columns of a Neuroelectrics .easy table, which has no header. The .info file beside it names them."""

import re
from pathlib import Path

from streamica.errors import InputError
from streamica.io.recording import Column

_CAPS = (8, 20, 32)  # channels
_AXES = "XYZ"


def easy_columns(path: Path, width: int) -> list[Column]:
    """EEG in nanovolts, then any accelerometer and extra channel, a marker, and Unix milliseconds."""
    info = path.with_suffix(".INFO" if path.suffix.isupper() else ".info")
    text = info.read_text(encoding="utf-8", errors="replace") if info.is_file() else ""
    names = re.findall(r"^\s*Channel \d+: *(\S.*?)\s*$", text, re.MULTILINE)
    if stated := re.search(r"Number of EEG channels: *(\d+)", text):
        count = int(stated[1])
    else:
        count = len(names) or next((cap for cap in _CAPS if width - cap - 2 in (0, 1, 3, 4)), 0)
    if not 0 < count <= width - 2:
        raise InputError(
            f"{path.name} has {width} columns, which fits no cap that is known or that {info.name} "
            f"describes. Put the right {info.name} beside it, or rename it to .tsv and pass --channels."
        )
    names += [f"EEG {number + 1}" for number in range(len(names), count)]
    unit = re.search(r"EEG units: *(\S+)", text)
    extra = width - count - 2
    sensors = [f"Accel {axis}" for axis in _AXES] if extra >= len(_AXES) else []
    sensors += [f"AUX {number + 1}" for number in range(extra - len(sensors))]
    return [
        *(Column(name, unit[1] if unit else "nV", "eeg") for name in names[:count]),
        *(Column(name, role="auxiliary") for name in sensors),
        Column("Trigger", role="marker"),
        Column("Timestamp (ms)", "ms", role="time"),
    ]
