"""Both papers' experiments beside FastICA and Picard, and LABICA's speed beside the paper's Figure 4."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from benchmarks.papers import jacobi, labica


def main(quick: bool) -> None:
    with warnings.catch_warnings():
        # The experiments go past what any method can solve; the tables say how far each got.
        warnings.simplefilter("ignore", ConvergenceWarning)
        jacobi.run(quick)
        labica.run(quick)
