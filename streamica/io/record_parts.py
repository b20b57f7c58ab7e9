"""A long record is several files: session.part000001.sica and so on, and the newest, session.sica."""

import contextlib
import re
from pathlib import Path


def finished_parts(path: Path) -> list[Path]:
    """The parts that came before the one at `path`, oldest first."""
    return [part for _, part in _numbered(path)]


def next_part(path: Path) -> Path:
    """The name that the part at `path` gets when it is finished."""
    last = max((number for number, _ in _numbered(path)), default=0)
    return path.with_name(f"{path.stem}.part{last + 1:06}{path.suffix}")


def _numbered(path: Path) -> list[tuple[int, Path]]:
    pattern = re.compile(rf"{re.escape(path.stem)}\.part(\d{{6,}}){re.escape(path.suffix)}")
    with contextlib.suppress(PermissionError):  # a folder that can be entered, but not listed
        matches = (pattern.fullmatch(other.name) for other in path.parent.iterdir())
        return sorted((int(match[1]), path.with_name(match[0])) for match in matches if match)
    return []
