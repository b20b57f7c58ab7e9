import gzip
from datetime import datetime, timedelta

import numpy as np
import pytest

from streamica.errors import InputError
from streamica.io.formats.text import cells
from streamica.io.reading import open_recording

ROWS = 600
VALUES = (np.random.default_rng(0).laplace(size=(ROWS, 3)) * 20).round(3)
NOON, LATE = datetime(2024, 2, 1, 12), datetime(2024, 2, 1, 23, 59, 59)


def table(row="{t:.3f},{a},{b},{c}", head="time,a,b,c\n", rate=250, keep=None, start=NOON):
    """VALUES as text. A row may use its index i, its time t in seconds, ms, and the date."""
    lines = [
        row.format(
            i=i, turn=i % 256, t=i / rate, ms=i * 1000 / rate, date=start + timedelta(seconds=i / rate),
            unix=1.7e9 + i / rate, unix_ms=round(1.7e12 + i * 1000 / rate), days=45323.5 + i / rate / 86400,
            a=a, b=b, c=c, pulse=int(i % 100 == 50),
            held=VALUES[i // 10, 0], sparse="" if i % 4 else b,
        )
        for i, (a, b, c) in enumerate(VALUES)
        if keep is None or keep(i)
    ]  # fmt: skip
    return head + "\n".join(lines) + "\n"


def with_line(text, number, line):
    lines = text.split("\n")
    lines[number - 1] = line
    return "\n".join(lines)


@pytest.fixture
def read(tmp_path):
    def read(text, name="rec.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        recording = open_recording(path, **options)
        return recording, list(recording.blocks(10**6))

    return read


PLAIN = table()
SPELLINGS = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "windows with no header": "\ufeff" + table(head="").replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "latin-1": table("{t:.3f},{a},{b},{c},süß", "time,a (µV),b,c,note\n").encode("latin-1"),
    "long preamble": "# a setting of the device = 1\n" * 3000 + PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": PLAIN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": PLAIN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": table('"{t:.3f}";"{a}";"{b}";"{c}"').replace(".", ",").replace(";", ","),
    "aligned": table("{t:9.3f}{a:11}{b:11}{c:11}", "  time (s)   left arm  right arm   leg\n"),
    "no header": table(head=""),
    "numpy": table("{t:.18e} {a:.18e} {b:.18e} {c:.18e}", "# t a b c\n"),
    "pandas": table("{i},{t:.3f},{a},{b},{c}", ",time,a,b,c\n"),
    "pandas unnamed": table("{t:.3f},{a},{b},{c}", "0,1,2,3\n"),
    "names like a rate": table(head="time,fs1,fs2,rate 3\n"),
    "names like roles": table(head="time,thumb,index,Marker 1 X\n"),
    "numbered channels": table(head="time,1,2,3\n"),
    "wavelengths": table(head="time,730,760,850\n"),
    "r": table('"{i}",{t:.3f},{a},{b},{c}', '"time","a","b","c"\n'),
    "title": table(head="Session 12, subject 3\n\nExported 2024-02-01 12:00\nChannels,3\ntime,a,b,c\n"),
    "padded title": table(head="Session 12,,,\nChannels,3,,\n,,,\ntime,a,b,c\n") + ",,,\n,,,\n",
    "title and no header": table(head="Session 12\n"),
    "excel sep": "sep=;\n" + PLAIN.replace(",", ";"),
    "units row": table("{ms:g},{a},{b},{c}", "time,a,b,c\nms,uV,uV,uV\n"),
    "bracketed units row": table("{ms:g},{a},{b},{c}", "time,a,b,c\n[ms],[kPa],[l/min],[-]\n"),
    "group row": table(head=",left,,right\ntime,a,b,c\n"),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "trailing separator in rows": table("{t:.3f},{a},{b},{c},"),
    "comments inside": PLAIN.replace("\n1.000", "\n# paused, 1\n\n1.000"),
    "header repeated": PLAIN.replace("\n1.000", "\ntime,a,b,c\n1.000"),
    "latin-1 header repeated": PLAIN.replace("\n1.000", "\ntime,a,b,c\n1.000")
    .replace("a", "ä")
    .encode("latin-1"),
    "typographic minus": PLAIN.replace("-", "\u2212"),
    "cut off": PLAIN + "2.400,1",
    "milliseconds": table("{ms:g},{a},{b},{c}", "Time (ms),a,b,c\n"),
    "milliseconds suffix": table("{ms:g},{a},{b},{c}", "t_ms,a,b,c\n"),
    "milliseconds beside EEG": table("{ms:g},{a},{b},{c}", "Time,Fp1,Fp2,Cz\n"),
    "millis": table("{ms:g},{a},{b},{c}", "millis,a,b,c\n"),
    "unix seconds": table("{unix:.4f},{a},{b},{c}", "timestamp,a,b,c\n"),
    "unix milliseconds last": table("{a},{b},{c},{unix_ms}", "a,b,c,when\n"),
    "unix nanoseconds": table("{unix_ms}000000,{a},{b},{c}", "ts,a,b,c\n"),
    "iso dates": table("{date:%Y-%m-%dT%H:%M:%S.%f}+01:00,{a},{b},{c}"),
    "dates without zero fractions": table("{date},{a},{b},{c}"),
    "month first at midnight": table("{date:%m/%d/%Y %I:%M:%S.%f %p},{a},{b},{c}", start=LATE),
    "day first at midnight": table("{date:%d/%m/%Y %H:%M:%S.%f},{a},{b},{c}", start=LATE),
    "german": table("{date:%d-%m-%Y %H:%M:%S.%f};{a};{b};{c}", "Zeit;a;b;c\n").replace(".", ","),
    "date and time apart": table("{date:%d.%m.%Y,%H:%M:%S.%f},{a},{b},{c}", "Date,Time,a,b,c\n", start=LATE),
    "physionet clock": table(
        "'{date:%M:%S.%f}',{a},{b},{c}", "'Elapsed time','I','II','V'\n'mm:ss.mmm','mV','mV','mV'\n"
    ),
    "serial dates": table("{days:.11f},{a},{b},{c}", "date,a,b,c\n"),
    "stated rate": table("{a},{b},{c}", "# Sampling rate: 250 Hz\na,b,c\n"),
    "stated rate in cells": table("{a},{b},{c}", "Sample Rate (Hz),250,\na,b,c\n"),
    "stated kilohertz": table("{a};{b};{c}", "fs = 0,25 kHz\n"),
    "stated interval": table("{a},{b},{c}", "Sampling interval: 4 ms\nNotch frequency: 50 Hz\na,b,c\n"),
    "stated rate and unitless time": table("{ms:g},{a},{b},{c}", "% srate=250\ntime,a,b,c\n"),
    "marker by its values": table("{t:.3f},{a},{b},{c},{pulse}", "time,a,b,c,button\n"),
    "text column": table('{t:.3f},{a},{b},{c},"left; then\nright, {pulse}"', "time,a,b,c,remark\n"),
    "true and false": table("{t:.3f},{a},{b},{c},True", "time,a,b,c,ok\n"),
    "brainflow": table("{turn}.0\t{a}\t{b}\t{c}\t0.0\t192.0\t{unix:.6f}\t0.0", ""),
    "emotiv": table(
        "{unix:.6f},{turn},0,{a},{b},{c},4,{a},,",
        "title:rest, start timestamp:1700000000.0, sampling rate:eeg_250;mot_64, samples:600\n"
        "Timestamp,EEG.Counter,EEG.Interpolated,EEG.AF3,EEG.F7,EEG.O1,CQ.AF3,POW.AF3.Theta,MOT.Q0,MarkerType\n",
    ),
    "mind monitor": table(
        "{date:%Y-%m-%d %H:%M:%S.%f},{b},{a},{b},{c},{c},{a},1,100",
        "TimeStamp,Delta_TP9,RAW_TP9,RAW_AF7,RAW_AF8,AUX_RIGHT,Gyro_X,HSI_TP9,Battery,Elements\n",
    ),
    "openvibe": table(
        "{t:.6f},0,{a},{b},{c},,,",
        "Time:250Hz,Epoch,Channel 1,Channel 2,Channel 3,Event Id,Event Date,Event Duration\n",
    ),
    "labview": table(
        "{t:.6f}\t{a}\t{b}\t{c}",
        "LabVIEW Measurement\t\nDate\t2024/02/01\n***End_of_Header***\t\n\t\nChannels\t3\t\t\t\n"
        "Samples\t600\t600\t600\t\nDelta_X\t0.004\t0.004\t0.004\t\n***End_of_Header***\t\t\t\t\n"
        "X_Value\tUntitled\tUntitled 1\tUntitled 2\tComment\n",
    ),
    "labchart": table(
        "{t:.3f}\t{a}\t{b}\t{c}",
        "Interval=\t0.004 s\nChannelTitle=\tLeft\tRight\tLeg\nRange=\t10.000 V\t10.000 V\t5.000 V\n",
    ),
    "opensignals": table(
        "{turn}\t0\t1\t{a}\t{b}\t{c}\t",
        '# OpenSignals\n# {"00:07": {"sampling rate": 250, "channels": [1, 2, 3]}}\n# EndOfHeader\n',
    ),
    "unicorn": table(
        "{a},{b},{c},{b},{a},93.3,{i},1",
        "# fs=250\nEEG 1,EEG 2,EEG 3,Accelerometer X,Gyroscope X,Battery Level,Counter,Validation\n",
    ),
    "empatica": table("{a}, {b}, {c}", "1700000000.0, 1700000000.0, 1700000000.0\n250.0, 250.0, 250.0\n"),
    "biopac": table(
        "{a}\t{b}\t{c}\t", "a.acq\n4 msec/sample\n3 channels\nCH1\tCH2\tCH3\t\n600\t600\t600\t\n"
    ),
    "biopac with times": table(
        "{ms:g},{a},{b},{c},", "4 msec/sample\nmilliSec,CH1,CH2,CH3,\n,600 samples,600 samples,600 samples,\n"
    ),
    "milliseconds in camel case": table("{ms:g},{a},{b},{c}", "TimeMilliSec,a,b,c\n"),
    "labview without times": table(
        "\t{a}\t{b}\t{c}",
        "Samples\t600\t600\t600\t\nX0\t0.0E+0\t0.0E+0\t0.0E+0\t\nDelta_X\t0.004\t0.004\t0.004\t\n"
        "***End_of_Header***\t\t\t\t\nX_Value\ta\tb\tc\tComment\n",
    ),
    "a time before each channel": table("{t},{a},{t},{b},{t},{c}", "X[s],a,X[s],b,X[s],c\n"),
    "a rate under each name": table("{a}, {b}, {c}", "a, b, c\n250 Hz, 250 Hz, 250 Hz\n"),
    "oscilloscope": table("{i},{a},{b},{c},", "X,CH1,CH2,CH3,Start,Increment,\nSequence,V,V,V,-1.2,4e-03\n"),
    "testbench": table(
        "{turn}, {a}, {b}, {c}, {b}", "title:a, sampling:250, labels:COUNTER AF3 F7 O1 GYROX\n"
    ),
    "pandas durations": table("0 days {date:%H:%M:%S.%f},{a},{b},{c}", ",a,b,c\n"),
    "held sensor with no header": table("{t:.3f},{a},{b},{c},{held}", ""),
    "sparse sensor": table("{t:.3f},{a},{b},{c},{sparse}", "time,a,b,c,d\n"),
    "held score beside EEG": table("{t:.3f},{a},{b},{c},{held}", "time,Fp1,Fp2,Cz,Mellow\n"),
    "an unnamed column that begins late": "\n".join(
        line + ",0" * (i > 12) for i, line in enumerate(PLAIN.splitlines())
    ),
    "a flag that flickers": "\n".join(
        line + (",high" if ",-" in line else ",low") for line in PLAIN.splitlines()
    ),
    "old openbci": table(
        "{turn}, {a}, {b}, {c}, 0.000, {date:%H:%M:%S.%f}, {unix_ms}",
        "%OpenBCI Raw EEG Data\n%Sample Rate = 250.0 Hz\n%First Column = SampleIndex\n",
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_samples(read, spelling):
    recording, blocks = read(SPELLINGS[spelling])
    assert recording.sample_rate == 250
    assert len(blocks) == 1
    np.testing.assert_allclose(blocks[0].samples, VALUES, rtol=1e-14)


REFUSALS = {
    "no rate": (table("{a},{b},{c}", "a,b,c\n"), "no time column.*--sample-rate"),
    "unitless whole times": (table("{ms:g},{a},{b},{c}"), "advances by 4 a row, in no stated unit"),
    "rates disagree": (table(head="# fs: 500\nTime (s),a,b,c\n"), "states 500 Hz.*gives 250 Hz"),
    "newest first": (table("-{t:.3f},{a},{b},{c}"), "Sort the rows"),
    "word in a cell": (with_line(PLAIN, 400, "1.592,1,about 2,3"), "line 400 .*'about 2' in column 'b'"),
    "word in the first cell": ("fs=9\nabout " + table(head=""), "line 2 .*'about 0.000'"),
    "units in cells": (table("{t:.3f},{a},{b} mV,{c}"), "line 2 .*mV' in column 'b'"),
    "long row": (with_line(PLAIN, 500, "1.992,1,2,3,4"), "line 500 .*5 values"),
    "long first row": (with_line(PLAIN, 2, "0,1,2,3,4,5,6"), "line 2 .*7 values"),
    "short row between spaces": (with_line(PLAIN, 500, "1.992,1,2").replace(",", " "), "line 500 .*3 values"),
    "totals": (PLAIN + "Total,1,2,3\n", "line 602 .*'Total'"),
    "totals under text": (table("x,{t:.3f},{a},{b},{c}", "who,time,a,b,c\n") + "Total,,1,2,3\n", "line 602"),
    "commas for both": (PLAIN.replace(".", ","), "names 4 columns, but the rows below have 8"),
    "thousands or decimals": ("fs=9\na;b\n" + "1,234;987\n987;12,345\n" * 9, "decimals or thousands"),
    "points for thousands": ("fs=9\na;b\n" + "1.234;987\n987;12.345\n" * 9, "decimals or thousands"),
    "two stated rates": (
        table("{a},{b},{c}", "# EEG sample rate: 250\n# IMU sample rate: 50\n"),
        "several sample rates",
    ),
    "a column with no name": (table(head="time,a,b\n"), "names 3 columns"),
    "open quote": (with_line(PLAIN, 500, '1.992,"1,2,3'), "quote"),
    "nul bytes": (with_line(PLAIN, 500, "1.992,1\0\x002,2,3"), "line 500 .*NUL"),
    "a row a channel": ("\n".join([",".join(["1.25"] * 20_000)] * 3), "too many columns"),
    "a short row a channel": ("fs=9\n" + "\n".join(",".join(map(str, v)) for v in VALUES.T), "than rows"),
    "a row a sensor": (table("{t},left,{a},{b}\n{t},right,{b},{c}", "time,foot,x,y\n"), "turns.*'foot'"),
    "times at two rates": (table("{t},{a},{ms},{b}", "X[s],emg,X[s],acc\n"), "mixes.*'emg'.*'acc'"),
    "utf-16": (PLAIN.encode("utf-16"), "not UTF-8"),
    "header only": ("time,a,b\n", "no rows of numbers"),
    "empty": ("", "is empty"),
}


@pytest.mark.parametrize("fault", REFUSALS)
def test_what_could_be_misread_is_refused_with_its_cause(read, fault):
    text, message = REFUSALS[fault]
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("spelling", ["", "-", " - ", "NaN", "n/a", "#N/A", "#DIV/0!", "null"])
def test_missing_values_are_nan(read, spelling):
    _, (block,) = read(with_line(PLAIN, 2, f"0.000,{spelling},1,2"))
    assert np.argwhere(np.isnan(block.samples)).tolist() == [[0, 0]]


def test_an_empty_row_is_a_missing_sample_where_nothing_else_keeps_time(read):
    _, (block,) = read(with_line(table("{a},{b},{c}", "a,b,c\n"), 12, ",,"), sample_rate=100)
    assert len(block.samples) == ROWS
    assert np.isnan(block.samples[10]).all()


@pytest.mark.parametrize("chunk_bytes", [2**21, 1500])
@pytest.mark.parametrize(
    ("row", "head", "rate"),
    [
        ("{t:.3f},{a},{b},{c}", "time,a,b,c\n", 250),
        ("{t:.3f},{a},{b},{c}", "time,a,b,c\n", 256),
        ("{t:.3f},{a},{b},{c}", "time,a,b,c\n", 1000),
        ("{date},{a},{b},{c}", "time,a,b,c\n", 1),
        ("{i},{a},{b},{c}", "# fs=250\nsample,a,b,c\n", 250),
    ],
)
def test_lost_rows_are_gaps_however_the_file_is_chunked(read, monkeypatch, row, head, rate, chunk_bytes):
    monkeypatch.setattr(cells, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(cells, "_CHUNK_BYTES_A_COLUMN", 0)
    recording, blocks = read(table(row, head, rate, keep=lambda i: i != 100 and not 300 <= i < 350))
    assert recording.sample_rate == rate
    assert [(block.start, block.end) for block in blocks] == [(0, 100), (101, 300), (350, 600)]
    np.testing.assert_allclose(blocks[2].samples, VALUES[350:], rtol=1e-14)


@pytest.mark.parametrize("separator", [",", ", "])
def test_a_row_that_only_notes_an_event_is_no_sample(read, separator):
    text = table("{date},{a},{b},{c}", f"time,a,b,c,Elements\n{NOON},,,,/connected\n").split("\n")
    text.insert(102, text[101].split(",")[0] + ",,,,/blink")
    recording, (block,) = read("\n".join(text).replace(",", separator))
    np.testing.assert_allclose(block.samples, VALUES, rtol=1e-14)
    remarks = next(recording.pieces()).others["Elements"]
    assert {i: text.strip() for i, text in enumerate(remarks) if text == text} == {
        0: "/connected",
        99: "/blink",
    }


def test_rows_stamped_in_long_bursts_have_their_mean_rate_and_no_gaps(read):
    rows = np.arange(3000)
    times = 1.7e9 + rows // 120 * 0.48 + rows % 120 * 3e-5 + np.random.default_rng(0).random(3000) * 2e-5
    lines = (f"{t:.6f},{a},{b}" for t, (a, b, _) in zip(times, np.tile(VALUES, (5, 1)), strict=True))
    recording, blocks = read("\n".join(lines))
    assert (recording.sample_rate, len(blocks)) == (250, 1)


def test_a_first_row_of_whole_numbers_is_a_sample_among_its_like(read):
    rows = (f"{a},{b}" for a, b, _ in (VALUES + 512).astype(int))
    assert read("4 msec/sample\na,b\n" + "\n".join(rows))[1][0].end == ROWS


def test_a_counter_that_wraps_shows_lost_packets(read):
    text = table("{turn},{a},{b},{c}", "# fs=250\nindex,a,b,c\n", keep=lambda i: not 300 <= i < 305)
    assert [(block.start, block.end) for block in read(text)[1]] == [(0, 300), (305, 600)]


def test_a_column_that_starts_flat_is_still_a_signal(read, monkeypatch):
    monkeypatch.setattr(cells, "_CHUNK_BYTES", 1500)
    monkeypatch.setattr(cells, "_CHUNK_BYTES_A_COLUMN", 0)
    lines = [f"{i / 10},{a},{b if i > 400 else 0},7" for i, (a, b, _) in enumerate(VALUES)]
    recording, _ = read("time,flow,pressure,gain\n" + "\n".join(lines))
    assert recording.info.channels == ("flow", "pressure")


def test_a_dead_sensor_among_its_like_stays_a_channel(read):
    recording, _ = read(table("{t:.3f},{a},0,{c}", "time,mic1,mic2,mic3\n"))
    assert recording.info.channels == ("mic1", "mic2", "mic3")


def test_names_and_units_come_from_the_header(read):
    recording, _ = read(table(head="time,a,a,<b>\ns,mV,mV,°C\n"))
    assert recording.info.channels == ("a", "a (2)", "<b>")
    assert recording.info.units == ("mV", "mV", "°C")


def test_flags_override_the_file(read):
    recording, (block,) = read(PLAIN, channels=["C", "2"], sample_rate=10)
    assert (recording.info.channels, recording.sample_rate) == (("a", "c"), 10)
    np.testing.assert_allclose(block.samples, VALUES[:, [0, 2]], rtol=1e-14)
    with pytest.raises(InputError, match=r"no channel 'd'. It has 'time', 'a'"):
        read(PLAIN, channels=["d"])


def test_gzip(read):
    _, (block,) = read(gzip.compress(PLAIN.encode()), "rec.csv.gz")
    np.testing.assert_allclose(block.samples, VALUES, rtol=1e-14)


@pytest.mark.parametrize(
    ("line", "rate"),
    [
        ("Sample rate: 1,024 Hz", 1024),
        ("fs 2 000 Hz", 2000),
        ("SamplingFrequency=1.5kS/s", 1500),
        ("rate 1e3", 1000),
    ],
)
def test_stated_rates(read, line, rate):
    assert read(table("{a},{b},{c}", f"# {line}\n"))[0].sample_rate == rate


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_small_chunks_change_neither_samples_nor_line_numbers(read, monkeypatch, line_end):
    monkeypatch.setattr(cells, "_CHUNK_BYTES", 997)
    monkeypatch.setattr(cells, "_CHUNK_BYTES_A_COLUMN", 0)
    for spelling in ("comments inside", "header repeated", "padded title", "day first at midnight"):
        _, (block,) = read(SPELLINGS[spelling].replace("\n", line_end))
        np.testing.assert_allclose(block.samples, VALUES, rtol=1e-14)
    assert len(read(SPELLINGS["text column"])[1][0].samples) == ROWS
    with pytest.raises(InputError, match="line 500 "):
        read("\ufeff" + with_line(SPELLINGS["comments inside"], 500, "2,x,1,1").replace("\n", line_end))


@pytest.mark.parametrize("chunk_bytes", [2**21, 4000])
@pytest.mark.parametrize(
    ("row", "head"),
    [
        ("{turn},{a},{b},{c},{unix:.4f}", "Sample Index,a,b,c,Timestamp\n"),
        ("{turn}\t{a}\t{b}\t{c}\t{unix:.4f}", ""),
        ("{t:.3f},{a},{b},{c}", "time,a,b,c\n"),
        ("{turn},{a},{b},{c}", "# fs=250\ncounter,a,b,c\n"),
    ],
)
def test_a_repeated_row_is_read_once(read, monkeypatch, row, head, chunk_bytes):
    monkeypatch.setattr(cells, "_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(cells, "_CHUNK_BYTES_A_COLUMN", 0)
    lines = table(row, "").splitlines(keepends=True)
    recording, (block,) = read(head + "".join(line * (1 + (i >= 300)) for i, line in enumerate(lines)))
    assert recording.sample_rate == 250
    np.testing.assert_allclose(block.samples, VALUES, rtol=1e-14)
    assert "read once" in recording.omissions[0]


def test_equal_rows_under_a_coarse_clock_are_all_samples(read):
    lines = (f"{i // 10 / 25},{VALUES[i // 2, 0]},{VALUES[i // 2, 1]}" for i in range(ROWS))
    assert read("time,a,b\n" + "\n".join(lines), sample_rate=250)[1][0].end == ROWS


@pytest.mark.parametrize("name", ["counter", "x"])
@pytest.mark.parametrize(
    "count",
    [
        lambda i: 3 * i % 256,
        lambda i: 4 * i,
        lambda i: 10 * i % 1000,
        lambda i: (i + 128) % 256 - 128,
        lambda i: i // 5 % 64,
    ],
)
def test_a_counter_of_any_step_passes_through_and_shows_lost_rows(read, name, count):
    lines = (f"{a},{b},{c},{count(i)}" for i, (a, b, c) in enumerate(VALUES) if not 400 <= i < 410)
    recording, blocks = read(f"a,b,c,{name}\n" + "\n".join(lines), sample_rate=250)
    assert recording.info.channels == ("a", "b", "c")
    assert [(block.start, block.end) for block in blocks] == [(0, 400), (410, 600)]


@pytest.mark.parametrize("tags", [("turn", "tilt"), ("1", "2")])
@pytest.mark.parametrize("longest_turn", [4, 12])
def test_rows_of_several_sensors_in_uneven_turns_are_refused(read, tags, longest_turn):
    rng = np.random.default_rng(0)
    sensors = np.repeat(np.arange(200) % 2, rng.integers(1, longest_turn + 1, 200))
    walks = rng.normal(size=(2, len(sensors), 3)).cumsum(axis=1)
    lines = (f"{tags[s]}," + ",".join(f"{v:.3f}" for v in walks[s, i]) for i, s in enumerate(sensors))
    with pytest.raises(InputError, match="take turns"):
        read("\n".join(lines), sample_rate=50)


def test_an_easy_file_takes_its_names_from_the_info_file(read, tmp_path):
    text = table("{a}\t{b}\t{c}\t{a}\t{b}\t{c}\t0\t{unix_ms}", "")
    with pytest.raises(InputError, match=r"cap\.info"):
        read(text, "cap.easy")
    (tmp_path / "cap.info").write_text("EEG montage:\n\tChannel 1: P7\n\tChannel 2: P4\n\tChannel 3: Cz\n")
    info = read(text, "cap.easy")[0].info
    assert (info.channels, info.units, info.sample_rate) == (("P7", "P4", "Cz"), ("nV",) * 3, 250)
    assert len(read(table("{a}\t" * 11 + "0\t{unix_ms}", ""), "bare.easy")[0].info.channels) == 8
