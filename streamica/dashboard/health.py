"""What a daemon's status means for whoever depends on it."""

from streamica.wire import Fields

_SILENT_S = 10.0
_MOST_NAMED = 5


def faults(status: Fields | None) -> list[str]:
    """What makes the daemon unhealthy. `status` is None when it has stopped reporting."""
    if status is None:
        return ["the gateway is not reporting"]
    return [
        f"the {name} stage {'is down' if stage['pid'] else 'has not started yet'}"
        for name, stage in status["stages"].items()
        if not stage["alive"]
    ]


def losses(status: Fields) -> list[str]:
    """What the daemon was asked to keep and has not, now or since it started."""
    counts = {
        "samples that could not be recorded": status["record_lost_samples"],
        "record files that were deleted while they were written": status["record_lost_files"],
        "samples that could not be written to the output": status["output_lost_samples"],
        "checkpoints that could not be saved": status["checkpoint_failures"],
    }
    failing = ["the record cannot be written: live streams lose samples from it, and others wait"]
    return failing * status["record_failing"] + [
        f"{what}: {count}" for what, count in counts.items() if count
    ]


def is_failing(status: Fields) -> bool:
    """Whether it is not doing all its work just now."""
    return bool(faults(status) or status["record_failing"])


def is_silent(stream: Fields) -> bool:
    return stream["idle_s"] > _SILENT_S + 4 / stream["sample_rate"]


def warnings(status: Fields) -> list[str]:
    """What needs attention, but which a restart would not mend."""
    streams = status["streams"].items()
    states = {
        "the replay waits for a subscriber that is not reading": status["waiting_for_subscriber"],
        "overloaded: refits come less often than configured": status["overloaded"],
        f"rows or messages of the input that were skipped: {status['skipped_input']}": status[
            "skipped_input"
        ],
    }
    silent = [f"no samples from {name} for {s['idle_s']:.0f} s" for name, s in streams if is_silent(s)]
    stale = [f"the model of {name} is stale" for name, s in streams if s["model_state"] == "stale"]
    channels = [
        f"channel {channel} of {name} is {'a copy' if fault == 'copy' else fault}"
        for name, stream in streams
        for channel, fault in stream["channel_faults"].items()
        if fault != "bad"  # the user knows
    ]
    present = [what for what, holds in states.items() if holds]
    return losses(status) + present + _first(silent) + _first(stale) + _first(channels)


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_NAMED
    return lines[:_MOST_NAMED] + [f"and {more} more"] * (more > 0)
