"""Sources for an output that cannot change its width."""

from collections.abc import Sequence

import numpy as np


class SourceTable:
    """A component keeps its column for as long as it lasts, and unused columns hold zero."""

    def __init__(self, width: int) -> None:
        self.names = tuple(f"IC{column}" for column in range(width))
        self._columns: dict[int, int] = {}  # by component id

    def of(self, sources: np.ndarray, ids: Sequence[int]) -> np.ndarray:
        if self._columns.keys() != set(ids):
            self._columns = {id_: column for id_, column in self._columns.items() if id_ in ids}
            free = set(range(len(self.names))) - set(self._columns.values())
            for id_ in sorted(set(ids) - self._columns.keys()):
                self._columns[id_] = id_ if id_ in free else min(free)
                free.remove(self._columns[id_])
        table = np.zeros((len(sources), len(self.names)))
        table[:, [self._columns[id_] for id_ in ids]] = sources
        return table
