"""What a daemon's status means for whoever depends on it."""

from streamica.wire import Fields

_SILENT_S = 10.0


def faults(status: Fields | None) -> list[str]:
    """What makes the daemon unhealthy. `status` is None when it has stopped reporting."""
    if status is None:
        return ["the gateway is not reporting"]
    return [f"the {name} stage is down" for name, stage in status["stages"].items() if not stage["alive"]]


def warnings(status: Fields) -> list[str]:
    """What needs attention, but which a restart would not mend."""
    streams = status["streams"].values()
    silent = sum(stream["idle_s"] > _SILENT_S + 4 / stream["sample_rate"] for stream in streams)
    stale = sum(stream["model_state"] == "stale" for stream in streams)
    counts = {
        "streams that have gone silent": silent,
        "streams with a stale model": stale,
        "checkpoints that could not be saved": status["checkpoint_failures"],
        "samples that could not be recorded": status["record_lost_samples"],
    }
    states = {
        "the record cannot be written: samples are being lost from it": status["record_failing"],
        "overloaded: refits come less often than configured": status["overloaded"],
    }
    present = [what for what, holds in states.items() if holds]
    return present + [f"{what}: {count}" for what, count in counts.items() if count]
