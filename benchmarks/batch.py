"""`JacobiICA.fit` beside FastICA and Picard, and the moment update beside this machine's GEMM."""

import math
from collections.abc import Iterator

import numpy as np
from picard import picard
from sklearn.decomposition import FastICA

from benchmarks._eeg import recordings
from benchmarks.harness import best_cpu_seconds, print_table
from streamica import JacobiICA, simulate
from streamica.ica.jacobi.moments import add_moments, layout
from streamica.ica.scores import mutual_information_reduction, sir_db

_SIZES = [(8, 10_000), (12, 10_007), (16, 15_000), (23, 7_777), (32, 30_000), (47, 41_000), (64, 60_000)]
# Laplacian sources: count, samples, and sensor noise as a share of the signal's amplitude.
_HARD = [(16, 500, 0), (50, 1_000, 0), (64, 3_000, 0), (64, 10_000, 0), (128, 60_000, 0), (16, 20_000, 0.1)]
_FAMILIES = {
    "Laplacian": ["laplace"] * 16,
    "skewed (exponential)": ["exponential"] * 16,
    "bimodal": ["bimodal"] * 16,
    "Student t, 5 degrees": ["student"] * 16,
    "sinusoids": ["sinusoid"] * 16,
    "one Gaussian": ["gaussian"] + ["laplace"] * 15,
}


def main(quick: bool) -> None:
    seeds = range(1 if quick else 5)
    mixed = (
        {"channels": count, "samples": length}
        | _compare(["uniform"] * (count // 4) + ["laplace"] * (count - count // 4), length, seeds)
        for count, length in (_SIZES[1:5] if quick else _SIZES)
    )
    print_table("Batch fit, a quarter of the sources uniform and the rest Laplacian", mixed)
    others = ({"sources": name} | _compare(families, 20_000, seeds) for name, families in _FAMILIES.items())
    print_table("Batch fit of other sources, 16 × 20,000", others)
    hard = (
        {"channels": count, "samples": length, "noise": noise}
        | _compare(["laplace"] * count, length, seeds[: 1 + 320 // count], noise)
        for count, length, noise in (_HARD[:2] if quick else _HARD)
    )
    print_table("Batch fit of Laplacian sources with few samples for their number, or with noise", hard)
    print_table("Batch fit of real EEG", _real(quick))
    print_table("Moment update, counting only the distinct moments", _moment_rates())


def _fits(samples: np.ndarray) -> tuple[list[float], list[np.ndarray]]:
    """CPU times and unmixing matrices of streamica, float32 FastICA and Picard."""
    single = samples.astype(np.float32)

    def by_picard() -> np.ndarray:
        whitener, rotation, _ = picard(samples.T, tol=1e-4, random_state=0)
        return rotation @ whitener

    runs = [
        best_cpu_seconds(lambda: JacobiICA().fit(samples).components_),
        best_cpu_seconds(lambda: FastICA(whiten_solver="eigh", random_state=0).fit(single).components_),
        best_cpu_seconds(by_picard, 1),
    ]
    return [run[0] for run in runs], [run[1] for run in runs]


def _speeds(ours: float, fastica: float, by_picard: float) -> dict:
    return {"ms": 1e3 * ours, "FastICA ×": fastica / ours, "Picard ×": by_picard / ours}


def _compare(families: list[str], length: int, seeds: range, noise: float = 0.0) -> dict:
    """Median times and mean SIRs over the seeds."""
    times, sirs = [], []
    for seed in seeds:
        rng = np.random.default_rng([seed, length])
        mixing = simulate.mixing(len(families), rng)
        samples = simulate.sources(families, length, rng) @ mixing.T
        deviation = noise * samples.std()
        seconds, unmixings = _fits(samples + deviation * rng.normal(size=samples.shape))
        times.append(seconds)
        sirs.append([_sir_db(unmixing, mixing, deviation) for unmixing in unmixings])
    columns = ("SIR, dB", "FastICA's", "Picard's")
    return _speeds(*np.median(times, axis=0)) | dict(zip(columns, np.mean(sirs, axis=0), strict=True))


def _sir_db(unmixing: np.ndarray, mixing: np.ndarray, noise: float) -> float:
    """Each sensor's noise counts as one more interfering source."""
    return sir_db(unmixing @ np.hstack([mixing, noise * np.eye(len(mixing))]))


def _real(quick: bool) -> Iterator[dict]:
    for eeg in recordings("Demo") if quick else recordings("Demo", "eeglab", "S001R03"):
        samples = eeg.highpassed[: -eeg.rate]
        seconds, unmixings = _fits(samples)
        reductions = [f"{mutual_information_reduction(unmixing, samples):.2f}" for unmixing in unmixings]
        scores = dict(zip(("MIR, bits", "FastICA's", "Picard's"), reductions, strict=True))
        yield {"recording": eeg.name, "channels": samples.shape[1]} | _speeds(*seconds) | scores


def _moment_rates() -> Iterator[dict]:
    square = np.ones((1500, 1500), np.float32)
    gemm = 2 * 1500**3 / best_cpu_seconds(lambda: square @ square.copy(), 5)[0]
    for count in (16, 32, 48, 64):
        yield {
            "channels": count,
            "GFLOP/s": (rate := _moment_rate(count + 1)) / 1e9,
            "of GEMM's, %": 100 * rate / gemm,
        }


def _moment_rate(signals: int) -> float:
    samples = np.random.default_rng(0).laplace(size=(signals, 4096)).astype(np.float32)
    packed = np.zeros(layout(signals).size, np.float32)
    return 2 * math.comb(signals + 3, 4) * 4096 / best_cpu_seconds(lambda: add_moments(packed, samples), 5)[0]
