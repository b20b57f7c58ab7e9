"""`streamica watch`: each published message as one line, for people or for programs."""

import itertools
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from streamica import wire
from streamica.daemon.logs import printable
from streamica.net.sockets import no_answer
from streamica.net.subscriber import Message, Missed, Subscriber
from streamica.records import Block, Event, Marker, Model, StreamInfo

_PATIENCE_S = 3.0


def watch(
    endpoint: str, stream: str | None, key: Path | None, samples: bool, as_json: bool, count: int | None
) -> None:
    """Print until a replay finishes, or `count` models have come."""
    kinds = ["status", "stream", "model", "event", "marker", *(["sources", "cleaned"] if samples else [])]
    line, models = _json_line if as_json else _text_line, 0
    with Subscriber(endpoint, kinds=kinds, stream=stream, key=key) as subscriber:
        first = subscriber.receive(_PATIENCE_S)
        if not first and not subscriber.finished:
            print(f"{no_answer(endpoint, _PATIENCE_S)} Still waiting.", file=sys.stderr)
        for message in itertools.chain([first] if first else [], subscriber):
            if message.kind != "status":
                print(line(message), flush=True)
            models += message.kind == "model"
            if models == count:
                return


def _text_line(message: Message) -> str:
    return printable(f"{message.stream or 'daemon'}  {message.kind:<7}  {_summary(message)}")


def _json_line(message: Message) -> str:
    value = message.value.published() if isinstance(message.value, Model) else wire.fields_of(message.value)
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
        case Marker() as marker:
            return f"at sample {marker.sample}: {marker.text}"
        case Block() as block:
            return f"samples {block.start} to {block.end}, model {message.version or 'none yet'}"
        case Missed() as missed:
            return f"{missed.kind} samples {missed.start} to {missed.end}"
    return str(message.value)


def _listed(array: np.ndarray | Marker) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(array, Marker):
        return wire.fields_of(array)
    return np.where(np.isfinite(array), array, None).tolist()  # type: ignore[call-overload]
