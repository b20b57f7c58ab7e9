"""A daemon's status for the terminal."""

from rich.console import Group
from rich.table import Table
from rich.text import Text

from streamica.dashboard import health
from streamica.wire import Fields

_STATE_STYLES = {"good": "green", "stale": "red"}


def summary(status: Fields) -> Group:
    faults = health.faults(status)
    days, rest = divmod(round(status["uptime_s"]), 86400)
    uptime = f"{days} d " * bool(days) + f"{rest // 3600}:{rest // 60 % 60:02}:{rest % 60:02}"
    stages = ", ".join(
        name + f" (restarted {stage['restarts']}×)" * bool(stage["restarts"])
        for name, stage in status["stages"].items()
    )
    return Group(
        Text.assemble(_verdict(status), f", up {uptime}: {stages}"),
        *(Text(fault, "red") for fault in faults),
        *(Text(warning, "yellow") for warning in health.warnings(status)),
        *(Text(f"{name} {endpoint}", "dim") for name, endpoint in status["endpoints"].items()),
        _streams(status["streams"]) if status["streams"] else Text("no streams"),
    )


def _verdict(status: Fields) -> tuple[str, str]:
    if health.is_failing(status):
        return "unhealthy", "red"
    return ("data was lost", "yellow") if health.losses(status) else ("healthy", "green")


def _streams(streams: Fields) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in ("stream", "shape", "samples", "model", "solve", "lag", "drops", "removing"):
        table.add_column(heading, overflow="fold")
    for name, stream in sorted(streams.items()):
        state, solve_s = stream["model_state"], stream["solve_s"]
        model = f"{stream['model_version']} {state.replace('_', ' ')}" if state else "none yet"
        table.add_row(
            Text(name),  # not a str, which rich would read as markup
            f"{stream['channels']} × {stream['sample_rate']:g} Hz",
            f"{stream['samples']:,}",
            Text(model, _STATE_STYLES.get(state, "yellow")),
            "–" if solve_s is None else f"{1000 * solve_s:.0f} ms",
            f"{1000 * stream['lag_s']:.1f} ms",
            f"{stream['missing_samples'] + stream['dropped_samples']:,}",
            _removing(stream),
        )
    return table


def _removing(stream: Fields) -> str:
    altered = stream["altered_db"].items()
    classes = [f"{name} {'no match' if db is None else f'{db:.0f} dB'}" for name, db in altered]
    return ", ".join([*classes, *(f"IC{id_}" for id_ in stream["removed"])]) or "–"
