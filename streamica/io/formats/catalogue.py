"""The one list of file formats: how each is told, read and written, and how to convert those that are not.

It imports no library, because `--help` reads it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from streamica.errors import InputError

Family = Literal["edf", "mne", "npy", "record", "sound", "text", "wfdb", "xdf"]


class NotARecordingError(InputError):
    """Neither a file's name nor its content is a recording's. Among many files it is passed over."""


@dataclass(frozen=True)
class Format:
    name: str
    family: Family  # which module reads it
    suffixes: tuple[str, ...]  # of the file that stands for the recording
    output: str = ".fif"  # the nearest format that can be written
    parts: tuple[str, ...] = ()  # how the names of its other files end
    # Where other formats have the same suffix: how the file begins, or the suffix of a file beside it.
    begins: tuple[bytes, ...] = (b"",)
    beside: str = ""
    needs: str = ""  # the module that MNE reads it with, from the extra "formats"


TEXT = Format("text", "text", (".csv", ".tsv"), ".csv")  # and any table whose suffix is not listed
RECORD = Format("streamica record", "record", (".sica",), ".npy")  # told by its content, whatever its name
FORMATS = (
    TEXT,
    RECORD,
    Format("Neuroelectrics", "text", (".easy",), ".csv", (".info",)),
    Format("EDF", "edf", (".edf", ".rec"), ".edf"),
    Format("BDF", "edf", (".bdf",), ".bdf"),
    Format("sound", "sound", (".wav", ".flac", ".w64", ".rf64", ".aiff"), ".wav"),
    Format("NPY", "npy", (".npy",), ".npy"),
    Format("XDF", "xdf", (".xdf", ".xdfz")),
    Format("WFDB", "wfdb", (".hea",), ".edf", (".dat", ".mat", ".atr")),
    Format("FIF", "mne", (".fif",)),
    Format("BrainVision", "mne", (".vhdr", ".ahdr"), parts=(".eeg", ".dat", ".vmrk", ".amrk")),
    Format("EEGLAB", "mne", (".set",), parts=(".fdt",)),
    Format("GDF", "mne", (".gdf",)),
    Format("ANT", "mne", (".cnt",), parts=(".evt", ".seg"), begins=(b"RIFF", b"RF64"), needs="antio"),
    Format("Neuroscan", "mne", (".cnt",)),
    Format(
        "Nihon Kohden", "mne", (".eeg",), parts=(".21e", ".pnt", ".log"), begins=(b"EEG-", b"QI-", b"DAE-")
    ),
    Format("EGI", "mne", (".mff",), needs="mffpy"),
    Format("Curry", "mne", (".dap",), parts=(".dat", ".rs3", ".cef", ".ceo"), needs="curryreader"),
    Format("Curry", "mne", (".cdt",), parts=(".cdt.dpa", ".cdt.dpo", ".cdt.cef"), needs="curryreader"),
    Format("BCI2000", "mne", (".dat",), begins=(b"BCI2000V=", b"HeaderLen=")),
    Format("Persyst", "mne", (".lay",), parts=(".dat",)),
    Format("Nicolet", "mne", (".data",), parts=(".head",), beside=".head"),
    Format("NEDF", "mne", (".nedf",), needs="defusedxml"),
    Format("eXimia", "mne", (".nxe",)),
    Format("MEF3", "mne", (".mefd",), needs="pymef"),
    Format("Blackrock", "mne", (".ns3",)),
    Format("KIT", "mne", (".sqd", ".con")),
    Format("CTF", "mne", (".ds",)),
    Format("Artemis123", "mne", (".bin",), parts=(".txt",), beside=".txt"),
    Format("FIL OPM", "mne", (".bin",), beside=".json"),
    Format("SNIRF", "mne", (".snirf",), needs="h5py"),
    Format("NIRx", "mne", (".hdr",), parts=(".wl1", ".wl2", ".set", ".dat"), beside=".wl1"),
    Format("BOXY", "mne", (".txt",), begins=(b"BOXY.EXE",)),
)

WRITTEN: dict[str, Family] = {".edf": "edf", ".bdf": "edf", ".csv": "text", ".tsv": "text", ".txt": "text"}
WRITTEN |= {".npy": "npy", ".wav": "sound", ".fif": "mne"}

_AS_NPY = "and save the samples with numpy.save; then pass --sample-rate"
_AS_FIF = "and save it with raw.save('rec_raw.fif')"
_REFUSED = {
    ".mat": ("a MATLAB file", "In MATLAB, run writematrix(x, 'rec.csv'), with a column for each channel"),
    ".h5 .hdf5 .hdf": ("an HDF5 file", f"Open it with h5py, {_AS_NPY}"),
    ".nwb": ("an NWB file", f"Open it with pynwb, {_AS_NPY}"),
    ".npz": ("an archive of arrays", f"Open it with numpy.load, {_AS_NPY}"),
    ".pkl .pickle": ("a pickle", f"Open it with the program that made it, {_AS_NPY}"),
    ".xlsx .xlsm .xls .ods": ("a spreadsheet", "Save the sheet as CSV UTF-8"),
    ".parquet": ("a Parquet table", "Run pandas.read_parquet(path).to_csv('rec.csv', index=False)"),
    ".feather .arrow": ("an Arrow table", "Run pandas.read_feather(path).to_csv('rec.csv', index=False)"),
    ".tdms": ("a LabVIEW TDMS file", f"Open it with npTDMS, {_AS_NPY}"),
    ".acq": ("a BIOPAC file", "Export it from AcqKnowledge as EDF or text"),
    ".mf4 .mdf": ("an ASAM MDF file", "Export it as CSV with asammdf"),
    ".abf .smr .smrx .trc .plx .rhd .ncs": ("an electrophysiology file", f"Open it with Neo, {_AS_NPY}"),
    ".ns1 .ns2 .ns4 .ns5 .ns6": ("a Blackrock file", f"Open it with mne.io.read_raw_nsx, {_AS_FIF}"),
    ".raw .egi": (
        "EGI's simple binary or bare values",
        f"Open EGI's with mne.io.read_raw_egi, {_AS_FIF}. Open bare values with numpy.fromfile, {_AS_NPY}",
    ),
    ".asc": ("an EyeLink file", f"Open it with mne.io.read_raw_eyelink, {_AS_FIF}"),
    ".mp3 .m4a .aac .ogg .opus .mp4": ("compressed sound", "Run ffmpeg -i FILE rec.wav"),
    ".zip .7z .rar .tar .tgz .bz2 .xz": ("an archive", "Unpack it first"),
}


def uncompressed(path: Path) -> Path:
    """The name that tells a file's format: rec.csv for rec.csv.gz."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def format_of(path: Path) -> Format | None:
    """None where the name does not tell. Such a file may still be a table of text."""
    suffix = uncompressed(path).suffix.lower()
    return next((format for format in FORMATS if suffix in format.suffixes and _fits(format, path)), None)


def is_plain_folder(path: Path) -> bool:
    """Some formats, such as EGI's, are folders themselves."""
    return path.is_dir() and not format_of(path)


def _fits(format: Format, path: Path) -> bool:
    if format.beside:
        return path.with_suffix(format.beside).exists()
    return format.begins == (b"",) or (path.is_file() and _first_bytes(path).startswith(format.begins))


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def is_no_table(first_bytes: bytes) -> bool:
    """Binary, beyond the stray zero of a logger that lost power, or EyeLink's mix of samples and events."""
    return first_bytes.count(b"\0", 0, 4096) > 2 or first_bytes.startswith(b"** CONVERTED FROM")


def whole_of(path: Path) -> Path | None:
    """The file that stands for the recording of which `path` is a part, such as rec.set for rec.fdt."""
    for format in FORMATS:
        for part in filter(path.name.lower().endswith, format.parts):
            for suffix in (*format.suffixes, *map(str.upper, format.suffixes)):
                whole = path.with_name(path.name[: -len(part)] + suffix)
                if whole.is_file() and format_of(whole) is format:
                    return whole
    return None


def refusal(path: Path) -> InputError:
    """Why a file that is not text is not read, and how to make one that is."""
    suffix = uncompressed(path).suffix.lower()
    if wholes := [f"{f.name} ({f.suffixes[0]})" for f in FORMATS if suffix in f.parts and suffix != ".mat"]:
        return InputError(
            f"{path.name} is not text. If it is part of a recording, give its header: {', '.join(wholes)}."
        )
    for suffixes, (name, remedy) in _REFUSED.items():
        if suffix in suffixes.split():
            return InputError(f"{path.name} is {name}, which is not read. {remedy}.")
    if suffix in (*TEXT.suffixes, ".txt") or _first_bytes(path).startswith((b"\xff\xfe", b"\xfe\xff")):
        return InputError(f"{path.name} is not UTF-8 text. Save the table as CSV UTF-8.")
    return NotARecordingError(
        f"{path.name} is not UTF-8 text, nor named as a format that is read. Export it as EDF, CSV or WAV."
    )
