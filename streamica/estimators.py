"""Both algorithms as scikit-learn transformers."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from streamica.errors import InputError
from streamica.ica.fit import MAX_STEPS, Fit, fit_jacobi
from streamica.ica.labica.fit import fit_labica

_FLOATS = [np.float64, np.float32]
_UNDETERMINED_DB = 3.0


class _ICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """What the two estimators share: everything but the fit itself."""

    n_components: int | None
    refine: bool

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the unmixing of `X`, (samples, channels)."""
        _check_settings(vars(self))
        fit = self._separate(validate_data(self, _unmasked(X), dtype=_FLOATS, ensure_min_samples=2))
        self.mean_, self.components_, self.mixing_ = fit.mean, fit.unmixing, fit.mixing
        self.n_components_, self.quality_db_ = len(fit.unmixing), fit.quality_db
        self.n_iter_, self.converged_ = fit.iterations, bool(fit.converged)
        self._warn_of_shortfalls(fit)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The sources of `X`, (samples, components)."""
        check_is_fitted(self)
        X = validate_data(self, _unmasked(X), dtype=_FLOATS, reset=False)
        return (X - self.mean_.astype(X.dtype)) @ self.components_.T.astype(X.dtype)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The channels that the sources `X` add up to. Zero a column first to remove that source."""
        check_is_fitted(self)
        X = check_array(X, dtype=_FLOATS)
        if X.shape[1] != self.n_components_:
            raise InputError(f"X has {X.shape[1]} columns, but there are {self.n_components_} components.")
        channels = X @ self.mixing_.T.astype(X.dtype)
        channels += self.mean_.astype(X.dtype)
        return channels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @abstractmethod
    def _separate(self, samples: np.ndarray) -> Fit: ...

    def _warn_of_shortfalls(self, fit: Fit) -> None:
        name, count = type(self).__name__, self.n_components_
        if self.n_components is not None and count < self.n_components:
            message = f"the data have rank {count}, so n_components={self.n_components} gives {count}."
            warnings.warn(message, stacklevel=3)
        if not fit.converged:
            measure = "of the sampling error" if self.refine else "rad"
            message = (
                f"{name} did not converge in {fit.iterations} iterations: the last update was "
                f"{fit.residual:.2g} {measure}. Allow more iterations, or ask for fewer components."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        elif 2 * (undetermined := np.sum(fit.quality.determined_db < _UNDETERMINED_DB)) >= count:
            message = (
                f"{name} could not determine {undetermined} of {count} components (see quality_db_). "
                "They are too alike for this many samples. Give more, or ask for fewer components."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


class JacobiICA(_ICA):
    """ICA by Jacobi rotations on a moment matrix (Murillo-Fuentes et al.), refined by likelihood steps.

    If the rows are in the order of time, it also uses the sources' spectra and changing loudness.

    `robust=False, refine=False` is the paper's algorithm.

    Parameters
    ----------
    n_components : how many components to find. None leaves out directions of rounding or sensor noise.
    contrast : "sica", "eml", "aml", "aeml", "massfoc", "mk" or "ml" (for positive kurtosis), "mk-" or
        "ml-" (for negative), or the paper's weights `(w_gamma, w_xi)`, such as `("gamma", 0.5)`.
    method : "jo" rotates the samples, "ijo" the moment matrix, and "auto" takes the faster.
    robust : keep glitches out of the fit.
    refine : climb the likelihood, with a score function fitted to each component.
    max_iter : the most likelihood steps.
    min_angle, max_sweeps : when the Jacobi sweeps stop. Without `refine`, None is the paper's rule.

    Attributes
    ----------
    components_ : (k, n). `(X - mean_) @ components_.T` are the sources, of unit variance.
    mixing_ : (n, k)
    mean_ : (n,)
    quality_db_ : (k,) each component's estimated signal-to-interference ratio; 0 if it is undetermined.
    n_components_, n_iter_, converged_
    """

    def __init__(
        self,
        n_components: int | None = None,
        contrast: str | tuple[str | int, float] = "sica",
        method: str = "auto",
        robust: bool = True,
        refine: bool = True,
        max_iter: int = MAX_STEPS,
        min_angle: float | None = None,
        max_sweeps: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.contrast = contrast
        self.method = method
        self.robust = robust
        self.refine = refine
        self.max_iter = max_iter
        self.min_angle = min_angle
        self.max_sweeps = max_sweeps

    def _separate(self, samples: np.ndarray) -> Fit:
        return fit_jacobi(
            samples,
            self.n_components,
            self.contrast,
            self.method,
            self.robust,
            self.refine,
            max_steps=self.max_iter or MAX_STEPS,
            min_angle=self.min_angle,
            max_sweeps=self.max_sweeps,
        )


class LABICA(_ICA):
    """Least absolute bound ICA (Lee et al.), for sources that are bounded on at least one side.

    `refine=False` is the paper's algorithm. The attributes are those of `JacobiICA`.

    Parameters
    ----------
    n_components : as for `JacobiICA`. The paper's algorithm keeps every direction, and appends those
        that cannot be whitened as they are.
    q : how many extreme samples make a bound; None is the paper's max(20, samples / 50). With `refine`,
        each row chooses its own, and this is the least (None is 20, or one a component).
    refine : search for all rows together, so that each source is found once, and polish them.
    random_state : seeds the starting directions.
    contrast : "lab", or "support" for the support width, which needs sources bounded at both ends.
    max_iter : the most polishing steps (100 for None), or the paper's steps for one row (1,000).
    """

    def __init__(
        self,
        n_components: int | None = None,
        q: int | None = None,
        refine: bool = True,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        contrast: str = "lab",
        max_iter: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.q = q
        self.refine = refine
        self.random_state = random_state
        self.contrast = contrast
        self.max_iter = max_iter

    def _separate(self, samples: np.ndarray) -> Fit:
        rng = self.random_state
        if not isinstance(rng, np.random.Generator):
            rng = np.random.default_rng(check_random_state(rng).randint(2**31))
        return fit_labica(
            samples, self.n_components, self.q, self.refine, self.contrast, rng=rng, max_steps=self.max_iter
        )


def _unmasked(X: Any) -> Any:
    """A mask means missing data, which scikit-learn would drop silently and use the values under it."""
    return X.astype(np.float64).filled(np.nan) if np.ma.is_masked(X) else X


def _check_settings(settings: Mapping[str, Any]) -> None:
    """The settings that the solvers take on trust."""
    for name, value in settings.items():
        if name in ("robust", "refine") and not isinstance(value, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}.")
        if value is None:
            continue
        if name in ("n_components", "max_iter", "max_sweeps") and not (
            isinstance(value, Integral) and int(value) >= 1
        ):
            raise InputError(f"{name} must be a whole number from 1 up, or None, not {value!r}.")
        if name == "min_angle" and not (isinstance(value, Real) and float(value) >= 0):
            raise InputError(f"min_angle must be 0 or more radians, or None, not {value!r}.")
