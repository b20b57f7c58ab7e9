"""CPU time of `Separator` for each second of signal, beside sliding FastICA, Picard and ORICA."""

import time
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from benchmarks._eeg import Eeg, recordings
from benchmarks._peers import Orica, SlidingICA
from benchmarks.harness import PLOTS, print_table
from streamica import Separator, simulate
from streamica.engine.schedule import window_samples
from streamica.ica.scores import sir_db
from streamica.kernels import prepare
from streamica.settings import Settings

# Channels, rate and type.
_SIZES = [
    (4, 256, "f8"), (7, 128, "f4"), (8, 16_000, "f4"), (16, 250, "f8"), (23, 500, "f4"), (32, 250, "f8"),
    (47, 333, "f8"), (64, 250, "f4"), (128, 512, "f4"), (256, 1000, "f4"),
]  # fmt: skip
_TIMED_S = 60


def main(quick: bool) -> None:
    prepare()
    rows = print_table(
        "Simulated streams", (_simulated(*size) for size in (_SIZES[3:8:2] if quick else _SIZES))
    )
    names = ["Demo"] if quick else ["Demo", "OpenBCI", "S001R03", "S004R06", "Smarting", "eeglab"]
    print_table("Real EEG", map(_real, recordings(*names)))
    print_table("White sources from the start", (_from_the_start(30, seconds) for seconds in (120, 300, 600)))
    print_table(
        "A window ten times as long", (_long_window(count) for count in ((16,) if quick else (16, 32, 64)))
    )
    print_table("Separator.push between refits, 64 channels", _pushes())
    print_table("The same for 32 samples of real EEG, which is cleaned", map(_cleaning_push, ("eye", "all")))
    if not quick:
        print_table("Other settings, at 250 Hz", _other_settings())
        _plot(rows)


def _mixture(
    count: int, length: int, dtype: str = "f8", seed: int = 0, family: str = "laplace"
) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng([count, seed])
    mixing = simulate.mixing(count, rng)
    return (simulate.sources([family] * count, length, rng) @ mixing.T).astype(dtype), mixing


def _cpu_ms_each(step: Callable[[int], object], ends: range) -> float:
    began = time.process_time()
    for end in ends:
        step(end)
    return 1e3 * (time.process_time() - began) / len(ends)


def _steady_ms(separator: Separator, samples: np.ndarray, rate: int, timed_s: int = _TIMED_S) -> float:
    """Push a second at a time, and time the last ones."""
    ends = range(rate, len(samples) + 1, rate)
    _cpu_ms_each(lambda end: separator.push(samples[end - rate : end]), ends[:-timed_s])
    return _cpu_ms_each(lambda end: separator.push(samples[end - rate : end]), ends[-timed_s:])


def _simulated(count: int, rate: int, dtype: str) -> dict:
    """Means over seeds: with few channels, one seed's SIR is uncertain by 2 dB."""
    window = window_samples(Separator(count, rate).info, Settings())
    seeds = range(max(1, min(400 // count**2, 2_000_000 // (_TIMED_S * rate))))
    runs = [_beside_peers(count, rate, dtype, seed) for seed in seeds]
    ours, fastica, orica, sir, fastica_sir = np.mean(runs, axis=0)
    return {
        "channels": count,
        "Hz": rate,
        "type": np.dtype(dtype),
        "window": window,
        "ms a second": ours,
        "FastICA ×": fastica / ours,
        "ORICA ×": orica / ours,
        "SIR, dB": sir,
        "FastICA's": fastica_sir,
    }


def _other_settings() -> Iterator[dict]:
    cases = [("refine=False", {"refine": False}, "laplace"), ("LABICA", {"solver": "labica"}, "uniform")]
    for (name, settings, family), count in product(cases, (8, 32, 64)):
        ours, fastica, _, sir, fastica_sir = _beside_peers(count, 250, "f8", 0, family, **settings)
        speeds = {"setting": name, "channels": count, "ms a second": ours, "FastICA ×": fastica / ours}
        yield speeds | {"SIR, dB": sir, "FastICA's": fastica_sir}


def _beside_peers(
    count: int, rate: int, dtype: str, seed: int, family: str = "laplace", **settings: object
) -> tuple[float, ...]:
    """CPU ms a second for us, FastICA and ORICA; then our SIR and FastICA's."""
    separator = Separator(count, rate, **settings)
    window = window_samples(separator.info, Settings(**settings))
    samples, mixing = _mixture(count, (window // rate + 10 + _TIMED_S) * rate, dtype, seed, family)
    ours = _steady_ms(separator, samples, rate)
    peer, single = SlidingICA("fastica", window), samples.astype(np.float32, copy=False)
    peer.unmixing = np.linalg.inv(mixing)  # spares it the cold start
    ends = range(len(samples) - (20 if count < 100 else 2) * rate, len(samples) + 1, rate)
    times = ours, _refit_ms(peer, single, ends[:1], ends[1:]), _orica_ms(samples, rate)
    return *times, sir_db(separator.model.unmixing @ mixing), sir_db(peer.unmixing @ mixing)


def _real(eeg: Eeg) -> dict:
    """Over the recording's second half. The sliding peers are timed at three places in it."""
    separator, rate = Separator.for_stream(eeg.info, Settings()), eeg.rate
    ends = range(rate, len(eeg.raw) + 1, rate)
    began = time.process_time()
    ours = _steady_ms(separator, eeg.raw, rate, len(ends) // 2)
    whole = 1e3 * (time.process_time() - began) / len(ends)
    row = {"recording": eeg.name, "channels": eeg.raw.shape[1], "with start-up": whole, "ms a second": ours}
    for name, kind, dtype in (("FastICA", "fastica", "f4"), ("Picard", "picard", "f8")):
        peer, samples = SlidingICA(kind, window_samples(eeg.info, Settings())), eeg.highpassed.astype(dtype)
        places = (ends[len(ends) * sixth // 6 :] for sixth in (3, 4, 5))
        row[f"{name} ×"] = (
            np.mean([_refit_ms(peer, samples, place[:2], place[2:5]) for place in places]) / ours
        )
    orica = _orica_ms(eeg.highpassed / eeg.highpassed.std(), rate)
    return row | {"ORICA ×": orica / ours, "ORICA ×, with start-up": orica / whole}


def _from_the_start(count: int, seconds: int) -> dict:
    samples, ends = _mixture(count, seconds * 250)[0], range(500, seconds * 250 + 1, 250)
    separator, single = Separator(count, 250), samples.astype(np.float32)
    peer = SlidingICA("fastica", window_samples(separator.info, Settings()))
    ours = _steady_ms(separator, samples, 250, seconds - 1)  # nothing is fitted in the first second
    ratio = _cpu_ms_each(lambda end: peer.refit(single[:end]), ends) / ours
    return {"channels": count, "seconds": seconds, "ms a second": ours, "FastICA ×": ratio}


def _refit_ms(peer: SlidingICA, samples: np.ndarray, warming: range, timed: range) -> float:
    _cpu_ms_each(lambda end: peer.refit(samples[:end]), warming)
    return _cpu_ms_each(lambda end: peer.refit(samples[:end]), timed)


def _orica_ms(samples: np.ndarray, rate: int) -> float:
    """Its cost does not depend on the cooling, and with less it diverges on many channels."""
    peer, ends = Orica(samples.shape[1], cooling=1.0), range(rate, 6 * rate, rate)
    return min(_cpu_ms_each(lambda end: peer.push(samples[end - rate : end]), ends) for _ in range(2))


def _long_window(count: int) -> dict:
    """Timed over 150 s, a whole number of slabs of either window."""
    short, long = (
        _steady_ms(
            Separator(count, 250, window_s=seconds), _mixture(count, (seconds + 160) * 250)[0], 250, 150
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


def _cleaning_push(remove: str) -> dict:
    eeg = next(recordings("S004R06"))
    separator, first = Separator.for_stream(eeg.info, Settings(remove=(remove,))), 60 * eeg.rate
    separator.push(eeg.raw[:first])
    weights, ours, bare = np.ascontiguousarray(separator.model.unmixing.T), [], []
    for end in range(first + 32, 2 * first, 32):
        block, began = eeg.raw[end - 32 : end], time.perf_counter()
        separator.push(block)
        pushed = time.perf_counter()
        block @ weights
        if end % eeg.rate:
            bare.append(time.perf_counter() - pushed)
            ours.append(pushed - began)
    row = {"remove": remove, "median, µs": 1e6 * np.median(ours), "mean, µs": 1e6 * np.mean(ours)}
    return row | {"median over the bare product": np.median(ours) / np.median(bare)}


def _plot(rows: list[dict]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.3), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(rows))
    for shift, peer in ((-0.2, "FastICA"), (0.2, "ORICA")):
        bars = axes.bar(places + shift, [row[f"{peer} ×"] for row in rows], 0.4, label=peer)
        axes.bar_label(bars, fmt="%.3g", fontsize=8)
    axes.set_xticks(places, [f"{row['channels']}\n{row['Hz']} Hz" for row in rows], fontsize=8)
    axes.set(yscale="log", ylabel="the peer's CPU time ÷ streamica's", xlabel="channels and rate")
    axes.set_ylim(bottom=1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(PLOTS / "stream.png", dpi=110)
