"""What every benchmark shares: where things are, how time is taken and how results are printed."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("STREAMICA_DATA", ROOT.parent / "shared" / "data"))
PLOTS = ROOT / "docs" / "img"


def best_cpu_seconds(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The least CPU time that `work` took, and its result."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = work()
        times.append(time.process_time() - began)
    return min(times), result


def print_table(title: str, rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Print rows as a Markdown table, each as soon as it is measured, and return them."""
    print(f"\n### {title}\n")
    printed: list[dict[str, Any]] = []
    for row in rows:
        if not printed:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(map(_cell, row.values()))} |", flush=True)
        printed.append(row)
    return printed


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
