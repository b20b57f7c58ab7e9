"""A daemon's status in Prometheus's text format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamica.records import ModelState
from streamica.records.channels import LOST
from streamica.wire import Fields

# Counted from zero, since Prometheus sees no increase in a series that begins at one.
_ALARMS = ("change", "drift", "channel_lost", "channel_noisy", "solve_failed")

# The status's key, then the metric's name and help. A name that ends in _total is a counter.
_DAEMON = [
    ("uptime_s", "uptime_seconds", "Time since the gateway started."),
    ("overloaded", "overloaded", "1 while refits come less often than configured."),
    ("refused_messages", "refused_messages_total", "Messages that were malformed or past a limit."),
    ("subscriber_overflows", "subscriber_overflows_total", "Times that a slow subscriber lost messages."),
    ("solver_retries", "solver_retries_total", "Solves that were run again because a worker was lost."),
    ("checkpoint_failures", "checkpoint_failures_total", "Checkpoints that could not be saved."),
    ("skipped_input", "skipped_input_total", "Rows or messages of the input that could not be read."),
    ("output_lost_samples", "output_lost_samples_total", "Samples that --output could not take."),
    ("record_failing", "record_failing", "1 while the record cannot be written."),
    ("record_lost_samples", "record_lost_samples_total", "Samples that could not be recorded."),
    ("record_lost_files", "record_lost_files_total", "Record files that were deleted while being written."),
]
_STAGE = [
    ("alive", "stage_up", "1 while the stage answers."),
    ("restarts", "stage_restarts_total", "Times that the stage was restarted."),
]
_STREAM = [
    ("channels", "channels", "Channels that are separated."),
    ("sample_rate", "sample_rate_hertz", "The stream's stated sample rate."),
    ("samples", "samples_total", "Samples received."),
    ("missing_samples", "missing_samples_total", "Samples that the source skipped."),
    ("repeated_samples", "repeated_samples_total", "Samples that arrived again and were ignored."),
    ("dropped_samples", "dropped_samples_total", "Samples that were published but not learnt from."),
    ("lag_s", "lag_seconds", "The longest that a block waited in the gateway in the last second."),
    ("learning_lag_s", "learning_lag_seconds", "How far learning is behind the input."),
    ("idle_s", "idle_seconds", "Time since the last sample."),
    ("model_version", "model_version", "The version of the model in force."),
    ("model_age_s", "model_age_seconds", "Signal that has passed since the model came into force."),
    ("quality_db", "quality_db", "The median component's estimated signal-to-interference ratio."),
    ("frozen", "frozen", "1 while the model is held."),
    ("solve_s", "solve_seconds", "How long the last solve took."),
    ("refits", "refits_total", "Refits done."),
    ("refits_skipped", "refits_skipped_total", "Refits that were skipped because the solver was busy."),
]


def exposition(status: Fields | None) -> bytes:
    """With no status there is only `streamica_up 0`: old figures would look like calm."""
    return generate_latest(_Collector(status))


@dataclass
class _Collector:
    status: Fields | None

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("streamica_up", "1 while the gateway reports.", self.status is not None)
        if self.status is None:
            return
        streams = self.status["streams"]
        yield GaugeMetricFamily("streamica_streams", "Streams that are open.", len(streams))
        yield from _families(_DAEMON, [], {"": self.status})
        yield from _families(_STAGE, ["stage"], self.status["stages"])
        yield from _families(_STREAM, ["stream"], streams)
        states = GaugeMetricFamily(
            "streamica_model_state", "1 for the model's state.", labels=["stream", "state"]
        )
        for name, stream in streams.items():
            for state in get_args(ModelState):
                states.add_metric([name, state], stream["model_state"] == state)
        yield states
        yield from _channels_and_events(streams)


def _channels_and_events(streams: Fields) -> Iterator[Metric]:
    statuses = GaugeMetricFamily(
        "streamica_channel_status",
        "1 for a channel that is not well.",
        labels=["stream", "channel", "status"],
    )
    lost = GaugeMetricFamily("streamica_channels_lost", "Channels left out for a fault.", labels=["stream"])
    events = CounterMetricFamily("streamica_events_total", "Events told.", labels=["stream", "kind"])
    for name, stream in streams.items():
        for channel, status in stream["channel_faults"].items():
            statuses.add_metric([name, channel, status], 1)
        lost.add_metric([name], sum(status in LOST for status in stream["channel_faults"].values()))
        for kind, count in (dict.fromkeys(_ALARMS, 0) | stream["events"]).items():
            events.add_metric([name, kind], count)
    yield from (statuses, lost, events)


def _families(table: list[tuple[str, str, str]], labels: list[str], rows: Fields) -> Iterator[Metric]:
    for key, name, meaning in table:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"streamica_{name}", meaning, labels=labels)
        for label, row in rows.items():
            if row[key] is not None:
                family.add_metric([label], row[key])
        yield family
