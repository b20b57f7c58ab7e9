"""WAV and its kin, which hold no names and no gaps."""

from collections.abc import Iterator
from pathlib import Path

from streamica.io.extent import measure, nameless_columns, without_gaps
from streamica.io.recording import Column, Piece, Recording

_WAV_BYTES = 2**32 - 2**20
_PEAK = 0.99


def open_sound(path: Path) -> Recording:
    import soundfile

    sound = soundfile.info(path)
    columns = (Column(""),) * sound.channels
    return Recording(path, columns, sound.samplerate, _pieces, expected_rows=sound.frames)


def _pieces(recording: Recording) -> Iterator[Piece]:
    import soundfile

    with soundfile.SoundFile(recording.path) as sound:
        yield from recording.pieces_of(lambda first, last: sound.read(last - first, always_2d=True), {})


def write_wav(recording: Recording, path: Path) -> list[Column]:
    """Samples are floats, so none clips."""
    import soundfile

    columns, extent = nameless_columns(recording, path), measure(recording)
    peaks = [max(-extent.ranges[c.name].low, extent.ranges[c.name].high) for c in columns]
    # A source has no scale of its own, and players clip what is above 1.
    gains = [
        _PEAK / peak if c.type == "source" and peak > 0 else 1 for c, peak in zip(columns, peaks, strict=True)
    ]
    container = "WAV" if 4 * len(columns) * extent.runs[-1][1] < _WAV_BYTES else "RF64"
    rate = round(recording.sample_rate)
    try:
        with soundfile.SoundFile(path, "w", rate, len(columns), "FLOAT", format=container) as sound:
            for piece in without_gaps(recording, 4):
                sound.write(recording.table(piece, columns) * gains)
    except soundfile.LibsndfileError as error:
        raise OSError("the system refused; check that the disk has room") from error
    return columns
