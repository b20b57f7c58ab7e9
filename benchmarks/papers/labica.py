"""The experiments of Lee, Vrins and Verleysen (2006)."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import FastICA

from benchmarks.harness import DATA, best_cpu_seconds, print_table
from benchmarks.papers.figure4 import figure4
from benchmarks.papers.methods import fitted, peers
from benchmarks.papers.plots import finish, save
from benchmarks.papers.problems import FOUND_DB, heartbeat, problem
from streamica import LABICA, simulate
from streamica.ica.scores import matched_sir_db, sir_db

_DEFAULT, _PAPER = "LABICA", "LABICA, paper mode"
_ECG_RATE = 250.0


class Sweep(NamedTuple):
    """One argument of `problem` is varied. `runs` maps its values to numbers of Monte Carlo runs."""

    title: str
    label: str
    argument: str
    runs: dict[Any, int]
    fixed: dict[str, Any]
    reported: tuple[float, float] | None = None  # a point that the paper's text says its curve clears


_SNRS = (60, 40, 30, 25, 20, 15, 10, 5)
_SWEEPS = [
    Sweep(
        "1. Large scale, N = 5,000",
        "sources",
        "count",
        {50: 10, 100: 4, 200: 2, 300: 1, 400: 1},
        {},
        (400, 30),
    ),
    Sweep(
        "2. Few samples, n = 50",
        "samples",
        "length",
        dict.fromkeys((150, 200, 250, 500, 1000, 2000), 10),
        {},
        (250, 15),
    ),
    Sweep(
        "3. Hilbert mixing, N = 5,000",
        "sources",
        "count",
        dict.fromkeys((4, 8, 10, 11, 12, 13, 14), 10),
        {"ill_conditioned": True},
        (14, 15),
    ),
    Sweep("4. Noise, n = 50, N = 5,000", "SNR (dB)", "snr_db", dict.fromkeys(_SNRS, 4), {}),
    Sweep("4. Noise, n = 50, N = 1,000", "SNR (dB)", "snr_db", dict.fromkeys(_SNRS, 4), {"length": 1000}),
    Sweep(
        "Other sparsities, n = 50, N = 5,000",
        "non-zero share",
        "density",
        dict.fromkeys((0.01, 0.05, 0.1, 0.4, 0.6, 0.8), 3),
        {},
    ),
]
_SIZES = [
    ("uniform", 4, 1000), ("uniform", 8, 5000), ("uniform", 32, 5000), ("uniform", 16, 100_000),
    ("uniform", 64, 30_000), ("exponential", 16, 5000), ("half sparse", 50, 5000), ("half sparse", 100, 5000),
]  # fmt: skip
_QUICK_SWEEPS = [
    Sweep("1. Large scale, N = 5,000", "sources", "count", {20: 1}, {}),
    Sweep("3. Hilbert mixing, N = 5,000", "sources", "count", {10: 1}, {"ill_conditioned": True}),
]


def run(quick: bool) -> None:
    sweeps = _QUICK_SWEEPS if quick else _SWEEPS
    curves: list[dict[str, list[np.ndarray]]] = [{} for _ in sweeps]
    for sweep, curve in zip(sweeps, curves, strict=True):
        print_table(f"{sweep.title}: mean SIR in dB (sources recovered)", _sweep_rows(sweep, curve))
    print_table("LABICA's speed, N = 5,000: CPU seconds", _speed_rows((20,) if quick else (50, 200)))
    print_table(
        "LABICA beside float32 FastICA", (_beside_fastica(*size) for size in _SIZES[: 2 if quick else None])
    )
    if not quick:
        _plot_sweeps(sweeps[:4], curves[:4])
    _foetal_ecg(quick)


def _sweep_rows(sweep: Sweep, curve: dict[str, list[np.ndarray]]) -> Iterator[dict[str, Any]]:
    """The table's rows. Each method's mean SIR and share recovered are also added to `curve`."""
    paper = LABICA(q=25 if sweep.fixed.get("ill_conditioned") else None, refine=False, random_state=0)
    # The peers' best nonlinearities here; "exp" is also the one that the paper gave FastICA.
    methods = {_DEFAULT: fitted(LABICA(random_state=0)), _PAPER: fitted(paper), **peers("exp", "tanh")}
    for value, runs in sweep.runs.items():
        problems = [problem(seed, **sweep.fixed, **{sweep.argument: value}) for seed in range(runs)]
        row, details = {sweep.label: value, "runs": runs}, {}
        for name, method in methods.items():
            began = time.process_time()
            transfers = [method(samples) @ mixing for samples, mixing in problems]
            seconds = (time.process_time() - began) / runs
            sirs = np.array([sir_db(transfer) for transfer in transfers])
            matched = np.array([matched_sir_db(transfer) for transfer in transfers])
            found = matched > FOUND_DB
            row[name] = f"{sirs.mean():.1f} ({found.sum(axis=1).mean():.3g})"
            curve.setdefault(name, []).append(np.array([sirs.mean(), 100 * found.mean()]))
            if name == _DEFAULT:
                half = found.shape[1] // 2
                details = {
                    "LABICA's worst run": float(sirs.min()),
                    "its fewest sparse recovered": int(found[:, half:].sum(axis=1).min()),
                    "its median uniform source": float(np.median(matched[:, :half])),
                    "its worst source": float(matched.min()),
                    "its CPU seconds": seconds,
                }
        yield row | details


def _speed_rows(counts: tuple[int, ...]) -> Iterator[dict[str, Any]]:
    for count in counts:
        samples, repeats = problem(0, count)[0], 3 if count < 100 else 1
        default = best_cpu_seconds(partial(LABICA(random_state=0).fit, samples))[0]
        paper = best_cpu_seconds(partial(LABICA(refine=False, random_state=0).fit, samples), repeats)[0]
        literal = best_cpu_seconds(partial(figure4, samples, np.random.default_rng(0)), repeats)[0]
        yield {
            "sources": count,
            _DEFAULT: default,
            _PAPER: paper,
            "Figure 4 in NumPy": literal,
            "Figure 4 / LABICA": literal / default,
        }


def _beside_fastica(family: str, count: int, length: int) -> dict[str, Any]:
    """Median times and mean SIRs of five runs."""
    runs = []
    for seed in range(5):
        samples, mixing = problem(seed, count, length)
        if family != "half sparse":
            samples = simulate.sources([family] * count, length, np.random.default_rng(seed)) @ mixing.T
        peer = FastICA(whiten_solver="eigh", random_state=0)
        fits = partial(fitted(LABICA(random_state=0)), samples), partial(fitted(peer), samples.astype("f4"))
        runs.append([(seconds, sir_db(rows @ mixing)) for seconds, rows in map(best_cpu_seconds, fits)])
    (ours, theirs), (sir, their_sir) = np.median(runs, axis=0)[:, 0], np.mean(runs, axis=0)[:, 1]
    size = {"sources": f"{count} {family}", "samples": length}
    return size | {"ms": 1e3 * ours, "FastICA ×": theirs / ours, "SIR, dB": sir, "FastICA's": their_sir}


def _plot_sweeps(sweeps: list[Sweep], curves: list[dict[str, list[np.ndarray]]]) -> None:
    figure = Figure(figsize=(14, 6.5), layout="constrained")
    for (top, bottom), sweep, curve in zip(
        figure.subplots(2, 4, sharex="col").T, sweeps, curves, strict=True
    ):
        for name, points in curve.items():
            for axes, values in zip((top, bottom), np.transpose(points), strict=True):
                axes.plot(list(sweep.runs), values, "o-", markersize=4, label=name)
        if sweep.reported:
            top.plot(*sweep.reported, "k*", markersize=12, label="stated in the paper")
        if sweep.argument == "length":
            bottom.set_xscale("log")
            bottom.set_xticks(list(sweep.runs)[::2], [str(value) for value in sweep.runs][::2])
            bottom.minorticks_off()
        finish(top, "", "mean SIR (dB)", sweep.title)
        finish(bottom, sweep.label, f"sources above {FOUND_DB:.0f} dB (%)")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    save(figure, "papers-mlsp")


def _foetal_ecg(quick: bool) -> None:
    path = DATA / "ecg" / "daisy_foetal.dat"
    if not path.exists():
        print(f"\nNo foetal ECG: {path} is missing. Set STREAMICA_DATA.")
        return
    samples = np.loadtxt(path)[:, 1:]
    sources = LABICA(random_state=0).fit_transform(samples).T
    beats = [heartbeat(source, _ECG_RATE) for source in sources]
    rows = [
        {"component": i, "beats a minute": rate, "regularity": fit} for i, (rate, fit) in enumerate(beats)
    ]
    print_table("LABICA on the DaISy foetal ECG", rows)
    if quick:
        return
    traces = {"abdominal electrode 1": samples[:, 0]}
    for heart, fast in (("mother", False), ("foetus", True)):
        best = int(np.argmax([regularity * ((rate > 110) == fast) for rate, regularity in beats]))
        traces[f"component {best}: {heart}, {beats[best][0]:.0f} a minute"] = sources[best]
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    for axes, (title, trace) in zip(figure.subplots(3, sharex=True), traces.items(), strict=True):
        axes.plot(np.arange(len(trace)) / _ECG_RATE, trace, linewidth=0.7)
        finish(axes, "", "", title)
    axes.set_xlabel("seconds")
    save(figure, "papers-foetal-ecg")
