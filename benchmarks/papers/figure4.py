"""Figure 4 of Lee, Vrins and Verleysen (2006), line by line in NumPy: the yardstick for LABICA's speed."""

import numpy as np


def figure4(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The unmixing matrix of well-conditioned `samples`, for which steps 2 and 5 do nothing."""
    length, count = samples.shape
    q = max(20, length // 50)
    u, s, vt = np.linalg.svd(samples - samples.mean(axis=0), full_matrices=False)  # 1
    z = np.ascontiguousarray(np.sqrt(length) * u.T)
    radial = z / np.linalg.norm(z, axis=0)  # 3

    def bound(w: np.ndarray) -> tuple[float, np.ndarray]:  # 4c, 4d
        y = w @ z
        order = np.argsort(y)
        low, high = order[:q], order[-q:]
        if -y[low].mean() < y[high].mean():
            return -y[low].mean(), -radial[:, low].mean(axis=1)
        return y[high].mean(), radial[:, high].mean(axis=1)

    rows = np.empty((0, count))
    for _ in range(count):
        w, alpha = rng.normal(size=count), np.pi / 4  # 4a
        w /= np.linalg.norm(w)
        for _ in range(1000):
            if np.any(np.abs(rows @ w) > np.cos(np.pi / 12)):  # 4b
                w = w - np.linalg.lstsq(rows.T, w)[0] @ rows
                w /= np.linalg.norm(w)
            contrast, corner = bound(w)
            corner -= (corner @ w) * w
            trial = np.cos(alpha) * w - np.sin(alpha) * corner / np.linalg.norm(corner)  # 4e
            if bound(trial)[0] < contrast:
                w, alpha = trial / np.linalg.norm(trial), alpha * 1.01
            else:
                alpha /= 1.2
            if alpha < 1e-4:  # 4f
                break
        rows = np.vstack([rows, w])
    return rows @ (np.sqrt(length) * vt / s[:, None])
