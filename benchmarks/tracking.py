"""Following changes and shrugging off faults, beside sliding FastICA and Picard, ORICA and ASR."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks._peers import Orica, SlidingICA
from benchmarks._scenes import FAULTS, RATE, Scene, change, follow, follow_fault, recovery_s
from benchmarks.harness import PLOTS, print_table

BEFORE_S = 130
_WINDOW_S = 120  # ours, which the sliding peers are given beside a short one
_KINDS = ("new mixing", "moved sensor", "burst", "spike", "steady", "drift")
_ORICA_SETTINGS = [(cooling, tau) for cooling in (0.6, 0.8) for tau in (1500, 4000, 12_000, np.inf)]

Method = Callable[[Scene], np.ndarray]  # the SIR after each second


def main(quick: bool) -> None:
    seeds = range(1 if quick else 10)
    traces: dict[str, dict[str, np.ndarray]] = {}
    print_table("16 Laplacian sources at 250 Hz", _beside_peers(quick, traces))
    rows = (
        {"channels": count} | _figures(_ours, count, seeds[: 160 // count])[0] for count in (8, 16, 32, 64)
    )
    print_table("streamica by channel count, over several seeds", rows)
    print_table("False alarms in a stationary stream", _false_alarms(300 if quick else 3600))
    print_table("Faults: 16 sources on 17 channels", _faults(160 if quick else 600))
    if not quick:
        _plot(traces)


def _ours(scene: Scene) -> np.ndarray:
    return follow(scene)[0]


def _sliding(kind: str, window_s: int, scene: Scene, samples: np.ndarray | None = None) -> np.ndarray:
    """Refitted each second from shortly before the onset; every tenth second until then."""
    peer, trace = SlidingICA(kind, window_s * RATE), []
    samples = scene.samples if samples is None else samples
    for second, end in enumerate(range(RATE, len(samples) + 1, RATE)):
        if second % 10 == 0 or second > BEFORE_S - 10:
            peer.refit(samples[:end])
        trace.append(scene.sir_db(peer.unmixing, end))
    return np.array(trace)


def _after_asr(scene: Scene) -> np.ndarray:
    """ASR separates nothing itself. It repairs the stream that FastICA then learns from."""
    from meegkit.asr import ASR

    repairer, repaired = ASR(sfreq=RATE, cutoff=20), scene.samples.copy()
    repairer.fit(scene.samples[: 30 * RATE].T)
    for first in range((BEFORE_S - 10) * RATE, len(repaired) - RATE, RATE):
        repaired[first : first + RATE] = repairer.transform(scene.samples[first : first + RATE].T).T
    return _sliding("fastica", _WINDOW_S, scene, repaired)


def _orica(cooling: float, tau: float, scene: Scene) -> np.ndarray:
    peer, trace = Orica(scene.samples.shape[1], cooling, tau), np.full(len(scene.samples) // RATE, -10.0)
    with np.errstate(all="ignore"):
        for second in range(len(trace)):
            try:
                peer.push(scene.samples[second * RATE : (second + 1) * RATE])
                trace[second] = scene.sir_db(peer.unmixing, (second + 1) * RATE)
            except ValueError:  # it has diverged
                break
    return trace


def _figures(method: Method, count: int, seeds: range) -> tuple[dict, dict[str, np.ndarray]]:
    """Medians over the seeds, and the first seed's traces."""
    scenes = {kind: [change(kind, count, BEFORE_S, 70, seed) for seed in seeds] for kind in _KINDS[:-1]}
    scenes["drift"] = [change("drift", count, BEFORE_S, 70, seed, condition=3) for seed in seeds]
    traces = {kind: [method(scene) for scene in scenes[kind]] for kind in _KINDS}
    steady = [trace[BEFORE_S - 9 : BEFORE_S - 1].mean() for trace in traces["steady"]]
    figures = {"steady, dB": float(np.median(steady))}
    for kind in _KINDS[:2]:
        times = list(map(recovery_s, scenes[kind], traces[kind]))
        figures[f"{kind}, s"] = float(np.median(times))
        if len(seeds) > 1:
            figures[f"{kind}, worst"] = max(times)
    for kind in _KINDS[2:4]:
        losses = (np.array(traces["steady"]) - traces[kind])[:, BEFORE_S:].max(axis=1)
        figures[f"lost to {kind}, dB"] = round(float(np.median(losses)), 1)
    figures["in drift, dB"] = float(np.median([trace[BEFORE_S:].mean() for trace in traces["drift"]]))
    return figures, {kind: traces[kind][0] for kind in _KINDS}


def _beside_peers(quick: bool, traces: dict[str, dict[str, np.ndarray]]) -> Iterator[dict]:
    methods: dict[str, Method] = {"streamica": _ours, "FastICA, 10 s": partial(_sliding, "fastica", 10)}
    if not quick:
        methods[f"FastICA, {_WINDOW_S} s"] = partial(_sliding, "fastica", _WINDOW_S)
        methods |= {f"Picard, {span} s": partial(_sliding, "picard", span) for span in (10, _WINDOW_S)}
        methods[f"ASR, then FastICA, {_WINDOW_S} s"] = _after_asr
    for name, method in methods.items():
        figures, traces[name] = _figures(method, 16, range(1))
        yield {"method": name} | figures
    tried = [_figures(partial(_orica, *setting), 16, range(1)) for setting in _ORICA_SETTINGS[5 * quick :]]
    # A setting that never separates has nothing to lose.
    tried = [(figures, trace) for figures, trace in tried if figures["steady, dB"] > 15]
    traces["ORICA"] = min(tried, key=lambda pair: pair[0]["new mixing, s"])[1]
    best = {
        column: (max if column.startswith(("steady", "in drift")) else min)(row[column] for row, _ in tried)
        for column in tried[0][0]
    }
    yield {"method": "ORICA, best setting for each column"} | best


def _false_alarms(seconds: int) -> Iterator[dict]:
    for count in (4, 8, 16, 32):
        trace, events, _ = follow(change("steady", count, seconds, 0, seed=count))
        alarms = sum(event.kind != "state" for event in events)
        yield {
            "channels": count,
            "seconds": seconds,
            "alarms": alarms,
            "lowest SIR, dB": trace[BEFORE_S:].min(),
        }


def _faults(seconds: int) -> Iterator[dict]:
    for kind in FAULTS:
        trace, events, _ = follow_fault(kind, seconds, seed=0)
        told = sorted({event.kind for event in events} - {"state", "rank"})
        yield {
            "fault": kind,
            "final SIR, dB": trace[-1],
            "lowest after 30 s": trace[30:].min(),
            "events": ", ".join(told),
        }


def _plot(traces: dict[str, dict[str, np.ndarray]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.3), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 3, sharey=True), _KINDS, strict=False):
        for name in ("FastICA, 10 s", f"FastICA, {_WINDOW_S} s", "ORICA", "streamica"):
            trace = traces[name][kind][BEFORE_S - 10 :]
            style = {"color": "black", "linewidth": 2} if name == "streamica" else {"linewidth": 1.2}
            axes.plot(np.arange(len(trace)) - 9, trace, label=name, **style)
        axes.axhline(15, color="grey", linestyle=":")
        axes.set(title=kind.capitalize(), xlabel="seconds since it began")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("SIR, dB")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PLOTS / "tracking.png", dpi=110)
