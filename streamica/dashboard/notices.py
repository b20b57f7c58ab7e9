"""What the page says about the daemon and the chosen stream. Only a real fault is red."""

from streamica.dashboard import health
from streamica.dashboard.feed import Feed
from streamica.wire import Fields

Notice = dict[str, str]  # its text, and its tone: "good", "warning", "fault" or plain

_USUAL_START_S = 120.0  # with kernels to compile


def about_daemon(feed: Feed) -> list[Notice]:
    status = feed.status
    if feed.finished:
        return [_notice("The replay has finished.")]
    if feed.is_connecting:
        return [_notice("Connecting to the daemon…")]
    if status is None:
        return [_notice(fault, "fault") for fault in health.faults(None)]
    starting = [name for name in status["stages"] if _is_starting(status, name)]
    started = {name: stage for name, stage in status["stages"].items() if name not in starting}
    by_tone = {
        "fault": health.faults(status | {"stages": started}),
        "warning": health.warnings(status),
        "": ["Starting. The first run compiles its kernels, which takes a while."] * bool(starting),
    }
    return [_notice(" · ".join(texts), tone) for tone, texts in by_tone.items() if texts]


def about_absence(feed: Feed, name: str) -> Notice:
    """Why the chosen stream is not shown."""
    if not name:
        return _notice("Waiting for a stream. Start a producer, or the daemon with --input.")
    if feed.has_seen(name):
        return _notice(f"{name} has ended. It will be shown again when it returns.", "warning")
    return _notice(f"There is no stream called {name}. It will be shown when it opens.", "warning")


def stages(status: Fields) -> list[Notice]:
    return [
        _notice(
            name + f" (restarted {stage['restarts']}×)" * bool(stage["restarts"]),
            "good" if stage["alive"] else "" if _is_starting(status, name) else "fault",
        )
        for name, stage in status["stages"].items()
    ]


def _is_starting(status: Fields, name: str) -> bool:
    """A stage has a pid once it has been heard."""
    return not status["stages"][name]["pid"] and status["uptime_s"] < _USUAL_START_S


def _notice(text: str, tone: str = "") -> Notice:
    return {"text": text, "tone": tone}
