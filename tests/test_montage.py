import mne
import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from streamica.montage import on_head, places_of, positions, scalp_fields


def test_positions_agree_with_a_manufacturers_layout():
    places = mne.channels.make_standard_montage("easycap-M1").get_positions()["ch_pos"]
    x, y, z = np.array(list(places.values())).T
    arcs = np.arctan2(np.hypot(x, y), z) / np.radians(115)  # its sphere has Fpz at 92 degrees
    expected = np.column_stack([x, y]) / np.maximum(np.hypot(x, y), 1e-9)[:, None] * arcs[:, None]
    assert np.abs(positions(list(places)) - expected).max() < 0.06


@pytest.mark.parametrize(
    "name", ["Fp1.", "FP1", "EEG Fp1-Ref", "EEG FP1-LE", "EEG.Fp1", "RAW_FP1", "Fp1 (uV)"]
)
def test_spellings(name):
    np.testing.assert_array_equal(positions([name]), positions(["Fp1"]))


def test_old_names_and_half_steps():
    np.testing.assert_array_equal(positions(["T3", "T6"]), positions(["T7", "P8"]))
    c1, c3h, c3 = positions(["C1", "C3h", "C3"])[:, 0]
    assert c3 < c3h < c1 < 0


def test_other_names_have_no_position():
    assert np.isnan(positions(["Status", "EXG1", "Fp1-F7", "ch1", "", "<b>"])).all()
    assert np.isnan(positions([f"{bank}{n}" for bank in "AC" for n in range(1, 33)])).all()


def test_measured_points_place_a_cap_whose_names_do_not():
    places = positions(["Fp1", "Cz", "O2"])
    measured = [*map(tuple, on_head(places)), ()]
    np.testing.assert_allclose(places_of(["E1", "E2", "E3", "x"], measured)[:3], places, atol=1e-12)
    np.testing.assert_array_equal(places_of(["Fp1", "Cz", "O2", "x"], measured[::-1])[:3], places)


def test_scalp_fields_agree_with_scipy():
    places, values = positions(["Fp1", "Fp2", "Cz", "T7", "T3", "O2"]), np.eye(6)
    corners = [[-1, 1], [1, 1], [-1, -1], [1, -1]]
    expected = RBFInterpolator(places, values, kernel="multiquadric", epsilon=5, smoothing=1e-3)(corners)
    np.testing.assert_allclose(scalp_fields(places, values, 2, 1.0), expected, atol=1e-9)
