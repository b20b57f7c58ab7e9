"""What labelling knows of blinks. It travels in `Model.artefacts`, to the demixer and to the next solve."""

from dataclasses import dataclass, fields, replace

import numpy as np

from streamica.records import Model


@dataclass(frozen=True, eq=False)
class BlinkFilter:
    """The blinks seen so far, and the filter that measures the next."""

    peaks: np.ndarray  # (blinks, n), oldest first
    ages: np.ndarray  # (blinks,) in seconds, when they were last looked for
    pattern: np.ndarray  # (n,) a typical blink's peak
    weights: np.ndarray  # (n,) gives 1 for such a peak; zero for channels that are left out
    taps: np.ndarray  # a causal filter for the weights' output
    rest: np.ndarray  # () the spread of the filter's output between blinks
    component: np.ndarray  # () the id of the component that carries most of a blink

    @classmethod
    def of(cls, model: Model | None) -> "BlinkFilter | None":
        """What `model` was labelled with."""
        if model is None or "label_eye_peaks" not in model.artefacts.arrays:
            return None
        return cls(*(model.artefacts.arrays[f"label_eye_{field.name}"] for field in fields(cls)))

    def arrays(self) -> dict[str, np.ndarray]:
        """The entries of `Model.artefacts` that `of` reads."""
        return {f"label_eye_{name}": value for name, value in vars(self).items()}

    def matched_to(self, model: Model) -> "BlinkFilter":
        """With its component in `model`, and without the channels that `model` has given up."""
        carried = np.abs(model.unmixing @ self.pattern * (self.weights @ model.mixing))
        carried[np.equal(model.ids, self.component)] *= 4  # the last one stays while it carries a fair part
        eye = replace(self, component=np.array(model.ids[np.argmax(carried)]))
        lost = (self.weights != 0) & ~model.unmixing.any(axis=0)
        if not lost.any():
            return eye
        # Until the next look at the samples, which makes a filter for the channels that are left.
        return replace(eye, pattern=self.pattern * ~lost, weights=self.weights * ~lost)
