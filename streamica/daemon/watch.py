"""A published message as one line, for people or for programs."""

import json
from collections import Counter
from typing import Any

import numpy as np

from streamica import wire
from streamica.daemon.logs import printable
from streamica.net.subscriber import Message, Missed
from streamica.records import Block, Event, Model, StreamInfo


def text_line(message: Message) -> str:
    return printable(f"{message.stream or 'daemon'}  {message.kind:<7}  {_summary(message)}")


def json_line(message: Message) -> str:
    value = wire.fields_of(message.value, without="resume")
    version = {} if message.version is None else {"version": message.version}
    return json.dumps({"topic": message.kind, "stream": message.stream} | version | value, default=_listed)


def _summary(message: Message) -> str:
    match message.value:
        case StreamInfo() as info:
            return f"{len(info.channels)} channels at {info.sample_rate:g} Hz"
        case Model() as model:
            labels = "".join(
                f", {count} {label}" for label, count in Counter(filter(None, model.labels)).items()
            )
            quality = np.median(model.quality_db) if model.ids else np.nan
            return (
                f"version {model.version} at sample {model.valid_from}: {len(model.ids)} components{labels}, "
                f"{model.state.replace('_', ' ')}, median quality {quality:.1f} dB"
            )
        case Event() as event:
            return f"{event.kind} at sample {event.sample}: {event.message}"
        case Block() as block:
            return f"samples {block.start} to {block.end}, model {message.version or 'none yet'}"
        case Missed() as missed:
            return f"{missed.kind} samples {missed.start} to {missed.end}"
    return str(message.value)


def _listed(array: np.ndarray) -> Any:
    """JSON has no NaN or infinity."""
    return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]
