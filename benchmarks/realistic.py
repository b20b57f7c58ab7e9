"""Realistic mixtures beside the peers, how honest `quality_db` is, and the halves of real recordings."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from benchmarks import _signals as signals
from benchmarks._peers import Orica, batch_peer, sphering
from benchmarks._signals import EEG_RATE, Mixture, batch_sinr_db, streamed
from benchmarks.harness import PLOTS, best_cpu_seconds, print_table
from streamica import JacobiICA
from streamica.kernels import prepare

# How each is made from a seed, and how many seeds.
_KINDS: dict[str, tuple[Callable[[int], Mixture], int]] = {
    "people": (signals.people, 6),
    "people, 10 % noise": (partial(signals.people, noise=0.1), 3),
    "implant, 19": (signals.implant, 9),
    "implant, 64": (partial(signals.implant, channels=64), 4),
    "structure": (lambda seed: signals.structure(seed, floors=4 + seed), 5),
    "machine": (signals.machine, 4),
    "talkers": (lambda seed: signals.talkers(seed, (48_000, 16_000)[seed]), 2),
    "wide": (lambda seed: signals.wide(seed, (90, 200, 306)[seed]), 3),
    "counts": (signals.counts, 4),
    "logger": (signals.logger, 3),
    "one spectrum": (signals.one_spectrum, 3),
    "muscles": (signals.muscles, 3),
    "talkers, delayed": (lambda seed: signals.talkers(seed, 16_000, delay=4), 2),
}
_ORICA_SAMPLES = 100_000
_AGREE = 0.9


def main(quick: bool) -> None:
    warnings.simplefilter("ignore")
    prepare()
    claims: dict[str, np.ndarray] = {}
    kinds = {name: (_KINDS[name][0], 1) for name in ("people", "structure")} if quick else _KINDS
    print_table("Mean SINR, dB", (_scores(name, *kind, claims) for name, kind in kinds.items()))
    print_table(
        "Batch time", (_times(name) for name in list(kinds)[: 1 if quick else 4] if "noise" not in name)
    )
    claimed, true = np.hstack(list(claims.values()))
    honesty = {
        "components": len(true),
        "claim 10 dB and are under 5, %": 100 * float(np.mean(true[claimed >= 10] < 5)),
        "are over 18 dB and claim under 10, %": 100 * float(np.mean(claimed[true > 18] < 10)),
    }
    print_table("Quality", [honesty])
    if not quick:
        print_table("Halves of real recordings", _halves())
        _plot_claims(claims)
        _plot_separation()
        _plot_maps()


def _scores(name: str, make: Callable[[int], Mixture], seeds: int, claims: dict[str, np.ndarray]) -> dict:
    rows, pairs = [], []
    for mixture in map(make, range(seeds)):
        past, live = mixture.samples[: mixture.split], streamed(mixture)
        pairs.append([live.claimed_db, live.sinr_db])
        # Peers are told how many sources there are, where that helps them.
        count = mixture.sources.shape[1] if name == "wide" else None
        score = lambda unmixing: batch_sinr_db(mixture, unmixing).mean()  # noqa: B023, E731
        limit = np.linalg.lstsq(past - past.mean(axis=0), mixture.sources[: mixture.split])[0].T
        rows.append(
            {
                "live": live.sinr_db.mean(),
                "live, refine=False": streamed(mixture, refine=False).sinr_db.mean(),
                "batch": score(JacobiICA().fit(past).components_),
                "FastICA": score(batch_peer("fastica", past, count)),
                "Picard": max(score(batch_peer(kind, past, count)) for kind in ("picard", "infomax")),
                "SOBI": score(batch_peer("sobi", past, count)),
                "ORICA": max(score(unmixing) for unmixing in _orica(past, count)),
                "limit": score(limit),
            }
        )
    claims[name] = np.hstack(pairs)
    means = {key: round(float(np.mean([row[key] for row in rows])), 1) for key in rows[0]}
    return {"mixture": name, "seeds": seeds, "worst live": round(min(row["live"] for row in rows), 1)} | means


def _orica(samples: np.ndarray, count: int | None) -> Iterator[np.ndarray]:
    """Its last matrix at each of three rates of cooling. It is given white signals, as it expects."""
    centred = (samples - samples.mean(axis=0))[:: -(-len(samples) // _ORICA_SAMPLES)]
    _, singular, axes = np.linalg.svd(centred / centred.std(axis=0), full_matrices=False)
    count = count or np.count_nonzero(singular > 3e-4 * singular[0])
    whitener = (axes / singular[:, None])[:count] * np.sqrt(len(centred)) / centred.std(axis=0)
    for cooling in 0.6, 0.8, 1.0:
        peer = Orica(count, cooling)
        try:
            peer.push(centred @ whitener.T)
        except np.linalg.LinAlgError:  # it has diverged
            continue
        yield peer.unmixing @ whitener


def _times(name: str) -> dict:
    pasts = [mixture.samples[: mixture.split] for mixture in map(_KINDS[name][0], range(3))]
    ours = sum(best_cpu_seconds(partial(JacobiICA().fit, past))[0] for past in pasts)
    peers = {"FastICA": "fastica", "Picard": "picard", "SOBI": "sobi"}
    return {"mixture": name, "ms": 1e3 * ours / len(pasts)} | {
        f"{label} ×": sum(best_cpu_seconds(partial(batch_peer, kind, past), 1)[0] for past in pasts) / ours
        for label, kind in peers.items()
    }


def _fits() -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    return {
        "streamica": lambda part: JacobiICA().fit(part).components_,
        "Picard": partial(batch_peer, "infomax"),
    }


def _agreement(samples: np.ndarray, fit: Callable) -> tuple[np.ndarray, np.ndarray]:
    """The first half's unmixing, and how each row correlates with its like from the second half.

    A row that is all but a sphered channel gets 0: those agree with no fitting at all.
    """
    first, second = (fit(half) for half in np.array_split(samples, 2))
    outputs = [samples @ unmixing.T for unmixing in (first, second, sphering(samples))]
    first_outputs, *others = (part / np.linalg.norm(part - part.mean(axis=0), axis=0) for part in outputs)
    alike, sphered = (np.abs((first_outputs - first_outputs.mean(axis=0)).T @ other) for other in others)
    rows, columns = linear_sum_assignment(alike, maximize=True)
    agreement = np.zeros(len(first))
    agreement[rows] = alike[rows, columns]
    return first, agreement * (sphered.max(axis=1) < _AGREE)


def _brain_count(samples: np.ndarray, names: list[str], fit: Callable) -> int:
    """Components that ICLabel takes for brain, on the average reference that it was trained with."""
    import mne
    from mne_icalabel.iclabel import iclabel_label_components

    samples = samples - samples.mean(axis=1, keepdims=True)
    info = mne.create_info(names, EEG_RATE, "eeg")
    raw = mne.io.RawArray(1e-6 * samples.T, info, verbose="error").set_montage(
        "standard_1005", match_case=False
    )
    unmixing = fit(samples)
    ica = mne.preprocessing.ICA(len(unmixing), max_iter=1).fit(raw, verbose="error")
    axes = ica.pca_components_[: len(unmixing)] / ica.pre_whitener_.T
    ica.unmixing_matrix_ = 1e6 * unmixing @ np.linalg.pinv(axes)
    ica.mixing_matrix_ = np.linalg.inv(ica.unmixing_matrix_)
    return int(np.sum(iclabel_label_components(raw, ica, inplace=False, backend="onnx").argmax(axis=1) == 0))


def _halves() -> Iterator[dict]:
    for files in signals.resting_files(1), signals.motor_files(1):
        recordings = [signals.read_eeg(path) for path in files]
        row: dict = {"channels": len(recordings[0][1]), "recordings": len(files)}
        for label, fit in _fits().items():
            row[f"{label}: agree"] = float(
                np.mean([np.sum(_agreement(x, fit)[1] > _AGREE) for x, _ in recordings])
            )
            row[f"{label}: brain"] = float(
                np.mean([_brain_count(*recording, fit) for recording in recordings])
            )
        yield row


def _plot_claims(claims: dict[str, np.ndarray]) -> None:
    figure = Figure(figsize=(7, 4.4), layout="constrained")
    axes = figure.subplots()
    for number, (name, (claimed, true)) in enumerate(claims.items()):
        axes.plot(true, claimed, "o^"[number // 10], markersize=3.5, alpha=0.7, label=name)
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    axes.set(xlabel="true SINR, dB", ylabel="quality_db", xlim=(-12, 60), ylim=(-3, 80))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize=8)
    figure.savefig(PLOTS / "quality.png", dpi=110)


def _plot_separation() -> None:
    """The first five sources of `people`, each under the output that is nearest to it."""
    mixture = signals.people(0)
    past, later, sources = *np.split(mixture.samples, [mixture.split]), mixture.sources[mixture.split :]
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    fits = {"streamica": JacobiICA().fit(past).components_, "FastICA": batch_peer("fastica", past)}
    times = np.arange(3 * EEG_RATE) / EEG_RATE
    for axes, (label, unmixing) in zip(figure.subplots(1, 2), fits.items(), strict=True):
        outputs = later @ unmixing.T
        ratios, matched = signals.sinr_db(outputs, sources)
        for row in range(5):
            source, output = sources[:, row], outputs[:, matched[row]]
            output = output * np.sign(output @ source) * source.std() / output.std()
            axes.plot(times, source[: len(times)] - 7 * row, color="0.72", linewidth=2.4)
            axes.plot(times, output[: len(times)] - 7 * row, color="C0", linewidth=0.7)
        axes.set(title=f"{label}: {ratios.mean():.0f} dB", xlabel="seconds; grey is the true EEG", yticks=[])
        axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(PLOTS / "separation.png", dpi=110)


def _plot_maps() -> None:
    """The eight components of one 64-channel recording that each method repeats best."""
    from streamica.montage import positions

    samples, names = signals.read_eeg(signals.motor_files(1)[0])
    figure, places = Figure(figsize=(9, 2.7), layout="constrained"), positions(names)
    for row, (label, fit) in zip(figure.subplots(2, 8), _fits().items(), strict=True):
        unmixing, agreement = _agreement(samples, fit)
        for axes, component in zip(row, np.argsort(-agreement), strict=False):
            pattern = np.linalg.pinv(unmixing)[:, component]
            axes.tricontourf(
                *places.T, pattern / pattern[np.abs(pattern).argmax()], np.linspace(-1, 1, 21), cmap="RdBu_r"
            )
            axes.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
            axes.set_title(f"r = {agreement[component]:.2f}", fontsize=9)
        row[0].set_ylabel(label)
    figure.savefig(PLOTS / "maps.png", dpi=110)
