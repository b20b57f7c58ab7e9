"""What passes between the moments stage and the solver."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamica.records.channels import ChannelStatus
from streamica.records.model import Model
from streamica.records.stream import Event, StreamInfo
from streamica.settings import Settings

# How the next model is found: not at all; by a full solve; or by one step from the likelihood's sums, on M,
# or against LABICA's bounds.
Route = Literal["hold", "samples", "likelihood", "moments", "bounds"]


class _Contiguous:
    """Memory order changes how BLAS rounds. With the wire's, the daemon repeats `Separator` exactly."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
                object.__setattr__(self, name, np.ascontiguousarray(value))


@dataclass(frozen=True, eq=False)
class WindowSummary(_Contiguous):
    """What every route needs of the window."""

    count: int
    covariance: np.ndarray  # (n, n), of the conditioned samples
    level: np.ndarray  # (n,) the raw samples' mean
    full: bool
    young: bool = True  # too short yet to fix the components' scales by
    generation: int = 0
    change_baseline: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class WindowSamples(_Contiguous):
    """The whole window, whitened."""

    signals: np.ndarray  # float32 (k, count)
    indices: np.ndarray  # (count,) in the stream
    whitener: np.ndarray
    dewhitener: np.ndarray
    frame: int  # the length of its cells' frames; 0 for no cells
    noise: np.ndarray | None  # with `coarse`, as in a `Whitening`
    coarse: bool
    after_change: bool = False  # the previous model is of another mixing


@dataclass(frozen=True, eq=False)
class CellMoments(_Contiguous):
    """M of the window's time-frequency tiles, or, where that is larger, the tiles as its factors."""

    form: Literal["matrix", "factors"]
    values: np.ndarray
    range_sums: np.ndarray
    tiles: int


@dataclass(frozen=True, eq=False)
class MomentSums(_Contiguous):
    """M of the window, in a reference frame: a recent whitening and a constant."""

    to_frame: np.ndarray  # (n, k + 1): `unmixing @ to_frame` are rows over that frame
    of_samples: np.ndarray | None  # packed; None where it is too large to keep
    of_cells: CellMoments | None
    means: np.ndarray  # (n, slabs), over the channels
    samples: int  # how many the samples' M is worth


@dataclass(frozen=True, eq=False)
class Review(_Contiguous):
    """What a tracked model is checked against, about once a slab."""

    products: np.ndarray  # (slabs, k, k): each slab's share of the likelihood's products
    sizes: np.ndarray  # (slabs,)
    subspace: np.ndarray | None  # (n, n): projects onto the sources' directions, if those are not all
    excerpt: np.ndarray | None  # the model's latest outputs, as factors of an M that is not kept


@dataclass(frozen=True, eq=False)
class LikelihoodSums(_Contiguous):
    """The window's sums under the previous model."""

    sums: np.ndarray
    carried: np.ndarray  # (k, k) the mean step from the models that they were taken under
    sphered_patterns: np.ndarray  # (n, n)
    review: Review | None = None


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Everything that one solve needs, so that any process can run it."""

    info: StreamInfo
    settings: Settings
    end: int  # the sample index at which the window ends
    previous: Model | None
    route: Route = "hold"
    window: WindowSummary | None = None
    samples: WindowSamples | None = None
    likelihood: LikelihoodSums | None = None
    moments: MomentSums | None = None
    bound_step: np.ndarray | None = None  # (k, k): the previous standardised rows gain `bound_step @ rows`
    recent: np.ndarray | None = None  # the latest conditioned samples, when labelling asks for them
    channel_status: tuple[ChannelStatus, ...] = ()
    frozen: Model | None = None  # to be held in place of the previous model, in a state of its own


@dataclass(frozen=True, eq=False)
class Solution:
    """What one solve gave. With no model, the last one stays in force."""

    model: Model | None
    events: tuple[Event, ...] = ()
