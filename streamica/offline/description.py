"""What a recording holds and what was decided about it, for `streamica inspect`."""

from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamica.daemon.logs import printable
from streamica.io.extent import measure
from streamica.io.recording import Recording

_MOST_GAPS = 5


def describe(recording: Recording) -> dict[str, Any]:
    """Plain values, for JSON. This reads the whole file, so any fault in it shows."""
    extent, rate = measure(recording), recording.sample_rate
    columns = []
    for column in recording.columns:
        found = extent.ranges[column.name]
        has_range = found.is_numeric and found.low <= found.high
        columns.append(
            {
                "name": column.name,
                "role": column.role or "signal",
                "type": column.type,
                "unit": column.unit,
                "sample_rate": column.rate or rate,
                "range": [found.low, found.high] if has_range else None,
            }
        )
    return {
        "channels": [column.name for column in recording.signals],
        "passthrough": [column.name for column in recording.passthrough],
        "sample_rate": rate,
        "samples": sum(end - start for start, end in extent.runs),
        "duration_s": extent.runs[-1][1] / rate,
        "gaps": [{"start": start, "samples": end - start} for start, end in extent.gaps],
        "incomplete_samples": sum(end - start for start, end in extent.missing),
        "annotations": len(recording.annotations),
        "columns": columns,
        "notes": list(dict.fromkeys([*recording.notes, *recording.omissions])),
    }


def render(name: str, facts: dict[str, Any]) -> RenderableType:
    """The description as a table of columns, then the facts and notes."""
    rate = facts["sample_rate"]
    table = Table("#", "name", "use", "type", "unit", "least", "greatest", box=None, pad_edge=False)
    for heading in table.columns:
        heading.overflow = "fold"
        heading.justify = "right" if heading.header in ("#", "least", "greatest") else "left"
    for number, column in enumerate(facts["columns"], 1):
        is_signal = column["role"] == "signal"
        own_rate = f", {column['sample_rate']:g} Hz" if column["sample_rate"] != rate else ""
        use = "separate" if is_signal else f"pass ({column['role']}{own_rate})"
        ends = [f"{end:.6g}" for end in column["range"] or ()]
        cells = (str(number), column["name"], use, column["type"], column["unit"], *ends)
        table.add_row(*(Text(printable(cell)) for cell in cells), style="" if is_signal else "dim")
    summary = (
        f"{name}: {len(facts['channels'])} channels to separate, {len(facts['passthrough'])} passed through; "
        f"{facts['samples']:,} samples at {rate:g} Hz ({facts['duration_s']:,.1f} s)"
    )
    notes = list(facts["notes"])
    if gaps := facts["gaps"]:
        listed = ", ".join(
            f"{gap['samples'] / rate:.4g} s at {gap['start'] / rate:.6g} s" for gap in gaps[:_MOST_GAPS]
        )
        notes.append(f"Gaps ({len(gaps)}): {listed}{', ...' if len(gaps) > _MOST_GAPS else '.'}")
    if facts["incomplete_samples"]:
        notes.append(f"Samples with a missing value: {facts['incomplete_samples']:,}.")
    if facts["annotations"]:
        notes.append(f"Annotations: {facts['annotations']:,}.")
    return Group(table, "", Text(printable(summary), "bold"), *(Text(printable(note)) for note in notes))
