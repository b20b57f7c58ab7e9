import edfio
import numpy as np
import pytest

from benchmarks import _signals as signals
from streamica import LABICA, JacobiICA, Separator, simulate
from streamica.ica.rank import whiten_sources


def counts_by_each_way(samples, rate, **settings):
    separator = Separator(samples.shape[1], rate, **settings)
    separator.push(samples)
    return {len(separator.model.ids), JacobiICA(**settings).fit(samples).n_components_}


@pytest.mark.parametrize("coloured", [True, False])
@pytest.mark.parametrize("step", [0.01, 0.0037])
def test_rounding_in_an_empty_direction_is_no_component(coloured, step):
    rng = np.random.default_rng(0)
    samples = simulate.eeg(8, 250, 30, rng)[1] if coloured else 10 * rng.laplace(size=(7500, 8))
    samples[:, 7] = samples[:, 2:6].mean(axis=1)
    samples -= samples.mean(axis=1, keepdims=True)
    assert counts_by_each_way(np.round(samples / step) * step, 250) == {6}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("person", "rank"), [("02", 18), ("04", 17), ("18", 17), ("30", 19)])
def test_sixteen_bit_recordings_give_their_rank_filtered_or_not(data, person, rank):
    """The eigenvalues past the rank are a million times smaller than the rest."""
    path = data / "rest" / f"Subject{person}.edf"
    stored = np.transpose([channel.data for channel in edfio.read_edf(path).signals[:19]])[:9600]
    assert (
        counts_by_each_way(stored, 160) == counts_by_each_way(signals.read_eeg(path)[0][:9600], 160) == {rank}
    )


@pytest.mark.parametrize(("channels", "count"), [(16, 3), (32, 20), (120, 10)])
def test_sensor_noise_is_no_component_whatever_the_units(channels, count):
    assert counts_by_each_way(signals.wide(0, channels, count).samples[:12_000], 500) == {count}


@pytest.mark.parametrize("wanted", [2, 3, 7])
def test_n_components_overrides_the_count(wanted):
    samples = signals.wide(0, 16, 3).samples[:5000]
    assert counts_by_each_way(samples, 500, n_components=wanted) == {wanted}
    assert LABICA(wanted, random_state=0).fit(samples).n_components_ == wanted


@pytest.mark.parametrize("count", [2, 3, 4, 6, 12])
def test_no_source_is_taken_for_noise(count):
    rng = np.random.default_rng(count)
    for _ in range(60):
        sources = simulate.sources(rng.choice(["laplace", "uniform", "gaussian"], count), 1000, rng)
        assert len(whiten_sources(sources @ simulate.mixing(count, rng)).whitener) == count


def test_equal_sources_beside_a_loud_one_are_not_a_floor_of_noise():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(5000, 12)) * np.r_[30, np.ones(11)]
    assert len(whiten_sources(sources @ simulate.mixing(12, rng, condition=1).T).whitener) == 12
