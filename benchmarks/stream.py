"""CPU time of `Separator` for each second of signal, beside sliding FastICA, Picard and ORICA."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks._eeg import recordings
from benchmarks._peers import Orica, SlidingICA
from benchmarks.harness import PLOTS, best_cpu_seconds, print_table
from streamica import Separator, simulate
from streamica.engine.schedule import window_samples
from streamica.engine.solver import warm_up
from streamica.ica.scores import sir_db
from streamica.settings import Settings

# Channels, rate and type.
_SIZES = [
    (4, 256, "f8"), (7, 128, "f4"), (8, 16_000, "f4"), (16, 250, "f8"), (23, 500, "f4"), (32, 250, "f8"),
    (47, 333, "f8"), (64, 250, "f4"), (128, 512, "f4"), (256, 1000, "f4"),
]  # fmt: skip
_TIMED_S = 60


def main(quick: bool) -> None:
    warm_up()
    rows = print_table(
        "Simulated streams", (_simulated(*size) for size in (_SIZES[3:8:2] if quick else _SIZES))
    )
    print_table("Real EEG, from its first sample", _real(quick))
    print_table(
        "A window ten times as long", (_long_window(count) for count in ((16,) if quick else (16, 32, 64)))
    )
    print_table("Separator.push between refits, 64 channels", _pushes())
    if not quick:
        _plot(rows)


def _mixture(count: int, length: int, dtype: str = "f8") -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(count)
    mixing = simulate.mixing(count, rng)
    return (simulate.sources(["laplace"] * count, length, rng) @ mixing.T).astype(dtype), mixing


def _cpu_ms_each(step: Callable[[int], object], ends: range) -> float:
    began = time.process_time()
    for end in ends:
        step(end)
    return 1e3 * (time.process_time() - began) / len(ends)


def _steady_ms(separator: Separator, samples: np.ndarray, rate: int) -> float:
    """Fill the window, then time the last `_TIMED_S` seconds."""
    ends = range(rate, len(samples) + 1, rate)
    _cpu_ms_each(lambda end: separator.push(samples[end - rate : end]), ends[:-_TIMED_S])
    return _cpu_ms_each(lambda end: separator.push(samples[end - rate : end]), ends[-_TIMED_S:])


def _simulated(count: int, rate: int, dtype: str) -> dict:
    separator = Separator(count, rate)
    window = window_samples(separator.info, Settings())
    samples, mixing = _mixture(count, (window // rate + 10 + _TIMED_S) * rate, dtype)
    ours = _steady_ms(separator, samples, rate)
    peer, single = SlidingICA("fastica", window), samples.astype(np.float32, copy=False)
    peer.unmixing = np.linalg.inv(mixing)  # spares it the cold start
    ends = range(len(samples) - (20 if count < 100 else 2) * rate, len(samples) + 1, rate)
    peer.refit(single[: ends[0]])
    fastica = _cpu_ms_each(lambda end: peer.refit(single[:end]), ends[1:])
    orica = Orica(count)
    recursive = _cpu_ms_each(lambda end: orica.push(samples[end - rate : end]), range(rate, 4 * rate, rate))
    return {
        "channels": count,
        "Hz": rate,
        "type": samples.dtype,
        "window": window,
        "ms a second": ours,
        "FastICA ×": fastica / ours,
        "ORICA ×": recursive / ours,
        "SIR, dB": sir_db(separator.model.unmixing @ mixing),
        "FastICA's": sir_db(peer.unmixing @ mixing),
    }


def _real(quick: bool) -> Iterator[dict]:
    """The peers are timed over six refits at mid-stream, after two that are not timed."""
    for eeg in (
        recordings("Demo") if quick else recordings("Demo", "OpenBCI", "S001R03", "Smarting", "eeglab")
    ):
        separator, rate = Separator.for_stream(eeg.info, Settings()), eeg.rate
        ends = range(rate, len(eeg.raw) + 1, rate)
        ours = 1e3 * best_cpu_seconds(lambda: separator.push(eeg.raw), 1)[0] / len(ends)  # noqa: B023
        row = {"recording": eeg.name, "channels": eeg.raw.shape[1], "ms a second": ours}
        for name, kind, dtype in (("FastICA", "fastica", "f4"), ("Picard", "picard", "f8")):
            row[f"{name} ×"] = (
                _sliding_ms(kind, eeg.highpassed.astype(dtype), window_samples(eeg.info, Settings()), ends)
                / ours
            )
        scaled = eeg.highpassed[: 10 * rate] / eeg.highpassed.std()
        row["ORICA ×"] = 100 * best_cpu_seconds(lambda: Orica(scaled.shape[1]).push(scaled), 1)[0] / ours  # noqa: B023
        yield row


def _sliding_ms(kind: str, samples: np.ndarray, window: int, ends: range) -> float:
    peer, middle = SlidingICA(kind, window), ends[len(ends) // 2 :]
    _cpu_ms_each(lambda end: peer.refit(samples[:end]), middle[:2])
    return _cpu_ms_each(lambda end: peer.refit(samples[:end]), middle[2:8])


def _long_window(count: int) -> dict:
    short, long = (
        _steady_ms(
            Separator(count, 250, window_s=seconds), _mixture(count, (seconds + 10 + _TIMED_S) * 250)[0], 250
        )
        for seconds in (120, 1200)
    )
    return {"channels": count, "120 s, ms": short, "1,200 s, ms": long, "ratio": long / short}


def _pushes() -> Iterator[dict]:
    samples, _ = _mixture(64, 40_000)
    for size in (1, 32, 4096):
        separator, block = Separator(64, 2.5e4), samples[:size]
        separator.push(samples[:25_000])
        calls, weights = range(min(1000, 8000 // size)), np.ascontiguousarray(separator.model.unmixing.T)
        ours = min(_cpu_ms_each(lambda _: separator.push(block), calls) for _ in range(3))  # noqa: B023
        bare = min(_cpu_ms_each(lambda _: block @ weights, calls) for _ in range(3))  # noqa: B023
        yield {"samples": size, "µs": 1e3 * ours, "bare product, µs": 1e3 * bare, "ratio": ours / bare}


def _plot(rows: list[dict]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.3), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(rows))
    for shift, peer in ((-0.2, "FastICA"), (0.2, "ORICA")):
        bars = axes.bar(places + shift, [row[f"{peer} ×"] for row in rows], 0.4, label=peer)
        axes.bar_label(bars, fmt="%.2g", fontsize=8)
    axes.set_xticks(places, [f"{row['channels']}\n{row['Hz']} Hz" for row in rows], fontsize=8)
    axes.set(yscale="log", ylabel="the peer's CPU time ÷ streamica's", xlabel="channels and rate")
    axes.set_ylim(bottom=1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(PLOTS / "stream.png", dpi=110)
