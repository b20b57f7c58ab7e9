"""The experiments of Murillo-Fuentes, Boloix-Tortosa and González-Serrano."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.harness import best_cpu_seconds, print_table
from benchmarks.papers.methods import Method, fitted, peers
from benchmarks.papers.plots import finish, save
from streamica import JacobiICA, simulate
from streamica.ica.jacobi.sweeps import eta
from streamica.ica.scores import isr_db

_SIX = ("uniform", "laplace", "rayleigh", "exponential", "gaussian", "lognormal")
_paper_mode = partial(JacobiICA, robust=False, refine=False)
_METHODS = {
    "JacobiICA": fitted(JacobiICA()),
    "SICA, paper mode": fitted(_paper_mode()),
    **peers("cube", "cube"),  # the best of their nonlinearities in both experiments
}


def run(quick: bool) -> None:
    lengths = (1000,) if quick else (500, 1000, 2000, 5000, 10_000, 20_000)
    six = [_compare(_METHODS, _SIX, length, 3 if quick else 100) for length in lengths]
    print_table("Six sources: mean ISR in dB (CPU ms)", map(_row, lengths, six))

    methods = _METHODS | {"SICA, stopping at π/360": fitted(_paper_mode(min_angle=np.pi / 360))}
    uniform, runs = ["uniform"] * (12 if quick else 50), 1 if quick else 10
    rows = (_row(length, _compare(methods, uniform, length, runs)) for length in (5000, 10_000, 20_000))
    print_table(f"Table 1, {len(uniform)} uniform sources: mean ISR in dB (CPU ms)", rows)

    counts = (4, 16) if quick else (2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40)
    sizes = (1000, 10_000) if quick else (100, 300, 1000, 3000, 10_000, 30_000, 100_000)
    ratios = np.array([[_jo_over_ijo(count, length) for count in counts] for length in sizes])
    print_table("JO's time over IJO's, measured (the paper's eta)", _boundary_rows(counts, sizes, ratios))
    if not quick:
        _plot_six(lengths, six)
        _plot_boundary(counts, sizes, ratios)


def _mixtures(families: Sequence[str], length: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    mixing = rng.uniform(-1, 1, (len(families), len(families)))
    return simulate.sources(families, length, rng) @ mixing.T, mixing


def _compare(
    methods: dict[str, Method], families: Sequence[str], length: int, runs: int
) -> dict[str, tuple[float, float]]:
    """Each method's mean ISR in dB and median CPU milliseconds."""
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    for seed in range(runs):
        samples, mixing = _mixtures(families, length, seed)
        for name, method in methods.items():
            seconds, unmixing = best_cpu_seconds(partial(method, samples), 1)
            results[name].append((isr_db(unmixing @ mixing), 1000 * seconds))
    columns = {name: np.transpose(pairs) for name, pairs in results.items()}
    return {name: (isrs.mean(), np.median(times)) for name, (isrs, times) in columns.items()}


def _row(length: int, results: dict[str, tuple[float, float]]) -> dict[str, Any]:
    return {"samples": length} | {name: f"{isr:.1f} ({ms:.1f})" for name, (isr, ms) in results.items()}


def _jo_over_ijo(count: int, length: int) -> float:
    samples = _mixtures(["uniform"] * count, length, 0)[0]
    jo, ijo = (best_cpu_seconds(partial(_paper_mode(method=name).fit, samples))[0] for name in ("jo", "ijo"))
    return jo / ijo


def _boundary_rows(
    counts: Sequence[int], lengths: Sequence[int], ratios: np.ndarray
) -> Iterator[dict[str, Any]]:
    for count, column in zip(counts, ratios.T, strict=True):
        cells = zip(lengths, column, strict=True)
        yield {"sources": count} | {f"T = {t:,}": f"{ratio:.2f} ({eta(count, t):.2f})" for t, ratio in cells}


def _plot_six(lengths: Sequence[int], results: list[dict[str, tuple[float, float]]]) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    quality, cost = figure.subplots(1, 2)
    for name in results[0]:
        isrs, times = np.transpose([result[name] for result in results])
        quality.semilogx(lengths, isrs, "o-", markersize=4, label=name)
        cost.loglog(lengths, times, "o-", markersize=4)
    finish(quality, "samples", "mean ISR (dB)", "Six sources: interference")
    finish(cost, "samples", "CPU time (ms)", "Six sources: time")
    quality.legend(frameon=False)
    save(figure, "papers-six-sources")


def _plot_boundary(counts: Sequence[int], lengths: Sequence[int], ratios: np.ndarray) -> None:
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.subplots()
    mesh = axes.contourf(
        counts, lengths, np.log2(ratios), np.linspace(-2.25, 2.25, 10), cmap="RdBu", extend="both"
    )
    bar = figure.colorbar(mesh, label="JO's time over IJO's, measured")
    bar.set_ticks(range(-2, 3), labels=["1/4", "1/2", "1", "2", "4"])
    every_count, every_length = range(2, max(counts) + 1), np.geomspace(min(lengths), max(lengths), 100)
    etas = [[eta(count, int(length)) for count in every_count] for length in every_length]
    axes.contour(every_count, every_length, etas, [1], colors="k")
    axes.legend([Line2D([], [], color="k")], ["eta = 1: the paper takes IJO left of this"], loc="lower right")
    axes.set(yscale="log", xlabel="sources", ylabel="samples", title="IJO is faster where blue, JO where red")
    save(figure, "papers-boundary")
