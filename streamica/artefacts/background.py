"""Learns the signal between artefacts, against which every class is measured."""

import numpy as np
from scipy.linalg.lapack import dtrtri

from streamica.artefacts.sensors import Sensors
from streamica.montage import on_head
from streamica.records.artefacts import Background

LOAD = (
    0.01  # of each channel's variance, counted as its own noise: no filter can then gain over 1 / sqrt of it
)
_FRAME_S = 0.25
_MOST_ROWS = 8000
_QUIET = 0.35  # the quantile of the frames that is taken to be free of artefacts
_ORDINARY = 1.8  # times its power; louder frames count less
_NOISY = 6.0  # times the median channel's variance, in what the others cannot predict
_IMPUTATION_ERROR = 0.15  # of the variance
_FEWEST_PLACED = 6


def learn(
    bands: list[np.ndarray], rate: float, used: np.ndarray, sensors: Sensors, previous: Background | None
) -> Background:
    """From high-passed samples with no hum, and their `Bands`. Channels that are not `used` are zero."""
    covariances = quiet_covariances(bands, rate, used)
    noisy = _noisy(covariances[0], used & sensors.scalp)
    if noisy.any():
        covariances = quiet_covariances(bands, rate, used & ~noisy)
    imputed = np.flatnonzero(noisy | ~used)
    if previous and previous.imputed == tuple(imputed):
        imputation = previous.imputation
    else:
        imputation = _imputation(imputed, covariances[0], sensors, previous)
    for each in covariances:
        each[imputed] = imputation @ each
        each[:, imputed] = each @ imputation.T
        each[imputed, imputed] *= 1 + _IMPUTATION_ERROR
    broad, low, high, emg = covariances
    return Background(np.sqrt(np.diag(broad)), broad, low, high, emg, tuple(imputed.tolist()), imputation)


def quiet_covariances(bands: list[np.ndarray], rate: float, heard: np.ndarray) -> list[np.ndarray]:
    """Each band's covariance. A frame adds the less, the louder it is in the first or last band.

    Loudness is that of the `heard` channels.
    """
    count, channels = bands[0].shape
    stride = 1 + count // _MOST_ROWS
    length = max(1, round(_FRAME_S * rate / stride))
    frames = count // stride // length
    bands = [band[::stride][: frames * length].reshape(frames, length, channels) for band in bands]
    weights = np.ones(frames)
    for band in bands[:: len(bands) - 1 or 1]:
        power = np.einsum("ftc,ftc->fc", band, band)
        loudness = power @ (heard * reciprocal(np.sort(power, axis=0)[int(_QUIET * frames)]))
        weights = np.minimum(
            weights, _ORDINARY * np.sort(loudness)[int(_QUIET * frames)] / np.maximum(loudness, 1e-300)
        )
    weights /= np.sqrt(length * weights @ weights) or 1
    weighted = (np.multiply(band, weights[:, None, None], dtype=np.float32) for band in bands)
    return [(rows.T @ rows).astype(np.float64) for rows in (each.reshape(-1, channels) for each in weighted)]


def whitener(covariance: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Rows that whiten `covariance` plus the diagonal `floor`. Channels with no floor get zero columns."""
    scale = reciprocal(np.sqrt(floor))
    standard = covariance * np.outer(scale, scale) + np.eye(len(floor))
    return dtrtri(np.linalg.cholesky(standard), lower=True)[0] * scale


def precision(covariance: np.ndarray, floor: np.ndarray) -> np.ndarray:
    rows = whitener(covariance, floor)
    return rows.T @ rows


def reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)


def _noisy(covariance: np.ndarray, scalp: np.ndarray) -> np.ndarray:
    """Electrodes that have been noisy for most of the time, which must not pass for their background."""
    variances = np.diag(covariance) * scalp
    if np.count_nonzero(variances) < 4:
        return np.zeros(len(scalp), bool)
    own = reciprocal(np.diag(precision(covariance, LOAD * variances)))
    return (own > _NOISY * np.median(variances[variances > 0])) & (own > variances / 2)


def _imputation(
    imputed: np.ndarray, covariance: np.ndarray, sensors: Sensors, previous: Background | None
) -> np.ndarray:
    """Predict each channel as it was when it last worked, or else by its place, or else as it is now."""
    sound = np.diag(covariance) > 0
    sound[imputed] = False
    points = on_head(sensors.places)
    placed = sound & np.isfinite(points[:, 0])
    weights = np.zeros((len(imputed), len(sound)))
    for row, channel in zip(weights, imputed, strict=True):
        known, donors = covariance, sound & sensors.head
        if previous and previous.spread[channel]:
            known = previous.broad
        elif np.isfinite(points[channel, 0]) and placed.sum() >= _FEWEST_PLACED:
            # Kriging, with a correlation that falls with distance as that of scalp potentials does.
            distances = np.linalg.norm(points[:, None] - points, axis=2) / 0.06
            known, donors = np.nan_to_num((1 + distances) * np.exp(-distances)), placed
        row[:] = known[channel] @ precision(known, LOAD * np.diag(known) * donors)
    return weights
