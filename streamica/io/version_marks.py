"""What a state folder knows of model versions apart from its checkpoints, so that none is issued twice."""

import contextlib
import re
import threading
from pathlib import Path

_NAME = re.compile(r"versions-(\d+)-(\d+)")
_RESERVED = 1000  # versions at a time, so that an ordinary save does not touch the marks


class VersionMarks:
    """Two numbers in the name of an empty file, which can be renamed even on a full disk.

    No version above the first has been issued. None above `lost` has been issued without being in its
    stream's checkpoint, so a stream goes on from `lost` or from that checkpoint, whichever is higher.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._changing = threading.Lock()
        self._files = [path for path in folder.iterdir() if _NAME.fullmatch(path.name)]
        numbers = [[int(number) for number in path.name.split("-")[1:]] for path in self._files]
        self._issued, self.lost = map(max, zip([0, 0], *numbers, strict=True))
        self._store()

    def issue(self, version: int) -> None:
        with self._changing:
            self._issued = max(self._issued, -(-version // _RESERVED) * _RESERVED)
            self._store()

    def lose(self, version: int | None) -> None:
        """No checkpoint holds this version. None stands for one that is not known."""
        with self._changing:
            self.lost = max(self.lost, self._issued if version is None else version)
            self._store()

    def _store(self) -> None:
        path = self._folder / f"versions-{self._issued}-{self.lost}"
        with contextlib.suppress(OSError):  # the next change tries again, and the failed save is reported
            if not path.exists():
                try:
                    self._files[0].rename(path)
                except (IndexError, FileNotFoundError):
                    path.touch(0o600)
            self._files = [path]
