"""Which of the files and folders that a user names are recordings, each counted once."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from streamica.io.formats.catalogue import RECORD, is_plain_folder, uncompressed, whole_of
from streamica.io.record_parts import finished_parts

# What lies among recordings and could pass for one: documents, and the tables and files of BIDS and MNE.
_NO_RECORDING = re.compile(
    r"""(\.|~\$).* | (readme|licen[cs]e|changes|sha\d+sums|records)(\.txt)? | participants\.tsv
    | .*\.(json|html?|md|xml|ya?ml|toml|py|m|ipynb|svg|pdf)
    | .*_(events|channels|electrodes|optodes|scans|sessions)\.tsv
    | .*[-_](ica|epo|ave|eve|cov|proj|trans|fwd|inv|annot)\.fif""",
    re.VERBOSE | re.IGNORECASE,
)


class Found(NamedTuple):
    path: Path
    subfolder: Path  # where it lies within the folder that was named


def result_name(cleans: bool) -> str:
    """What results are called where the user gives no name."""
    return "cleaned" if cleans else "sources"


def find_recordings(named: Sequence[Path]) -> list[Found]:
    """`folder` and `folder/*` give the same. A recording's parts stand for it, and are not counted again."""
    found: dict[Path, Found] = {}
    for path in named:
        within = Path(path.name) if len(named) > 1 and is_plain_folder(path) else Path()
        for file, subfolder in _walk(path, within) if is_plain_folder(path) else [Found(path, within)]:
            if not _NO_RECORDING.fullmatch(uncompressed(file).name) or [file] == [*named]:
                whole = whole_of(file) or file
                found.setdefault(whole.resolve(), Found(whole, subfolder))
    for record in [file for file in found if file.suffix in RECORD.suffixes]:
        for part in finished_parts(record):
            found.pop(part, None)
    return list(found.values())


def _walk(folder: Path, within: Path) -> Iterator[Found]:
    for path in sorted(folder.iterdir()):
        if not is_plain_folder(path):
            if path.is_file() or path.is_dir():  # reading a pipe would never end
                yield Found(path, within)
        elif not (path.name.startswith(".") or path.is_symlink()):  # a link could lead in a circle
            yield from _walk(path, within / path.name)
