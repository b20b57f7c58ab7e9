"""Messages as bytes: a topic frame `KIND/STREAM/` and one msgpack map. docs/protocol.md specifies them."""

import dataclasses
import math
import reprlib
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from types import UnionType
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin, get_type_hints

import msgpack
import numpy as np

from streamica.errors import InputError, ProtocolError
from streamica.records import Block, Marker
from streamica.records.stream import MOST_MARKER_SIZE
from streamica.settings import Options

PROTOCOL = 1
MAX_NAME_BYTES = 200
MAX_INDEX = 2**62

Fields = dict[str, Any]
Frames = list[bytes]
T = TypeVar("T")
_Reader = Callable[[Any, str], Any]  # takes a value as it was unpacked, and its key for an error to name

_DTYPES = {name: np.dtype(name) for name in ("<f8", "<f4", "<i8", "<i4", "<i2", "|b1")}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
_SMALL_BYTES = 2**14  # copying so few is quicker than lending them
_MESSAGE_OVERHEAD = 1024
_MOST_DIMENSIONS = 8
_MOST_ITEMS = 1_000_000


def topic(kind: str, stream: str = "") -> bytes:
    return f"{kind}/{stream}/".encode()


def check_name(name: str) -> str:
    """A stream's name goes into topics, so it cannot hold their separator."""
    if not name or "/" in name or not name.isprintable() or len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(
            f"{reprlib.repr(name)} cannot name a stream. Use up to {MAX_NAME_BYTES} bytes of text, no slash."
        )
    return name


def cost(size: int) -> int:
    """The memory that a queued message of `size` bytes is taken to need."""
    return size + _MESSAGE_OVERHEAD


def encode(kind: str, stream: str, fields: Fields) -> Frames:
    """One message. Values may be arrays, NumPy scalars and records."""
    body = msgpack.packb({"protocol": PROTOCOL, "stream": stream, **fields}, default=_plain)
    return [topic(kind, stream), body]


def decode(frames: Sequence[bytes], most_items: int = _MOST_ITEMS) -> tuple[str, str, Fields]:
    """A message's kind, stream and fields. Take values from the fields with `read`, which checks them."""
    if len(frames) != 2:
        raise ProtocolError(
            f"a message has two frames, a topic and a map, not {'more' if len(frames) > 2 else 'fewer'}."
        )
    parts = frames[0][: 2 * MAX_NAME_BYTES].decode(errors="replace").split("/")
    if len(parts) != 3 or parts[2]:
        raise ProtocolError(f"the topic {reprlib.repr(frames[0][:80])} is not of the form KIND/STREAM/.")
    fields = _unpack(frames[1], most_items)
    if not isinstance(fields, dict):
        raise ProtocolError("the second frame is not a msgpack map.")
    if fields.get("protocol") != PROTOCOL:
        raise ProtocolError(
            f"protocol is {reprlib.repr(fields.get('protocol'))}; this end speaks {PROTOCOL}."
        )
    return parts[0], parts[1], fields


def fields_of(record: Any, without: str = "") -> Fields:
    return {name: getattr(record, name) for name in record.__dataclass_fields__ if name != without}


def cut(block: Block, most_bytes: int) -> Iterable[Block]:
    """`block` in the fewest pieces that hold `most_bytes` of float64 samples and timestamps, or one row."""
    rows = max(1, most_bytes // (8 * (block.samples.shape[1] + (block.timestamps is not None))))
    if 0 < len(block.samples) <= rows:
        return [block]
    return (block.part(first, first + rows) for first in range(0, len(block.samples), rows))


def block_fields(block: Block, after: int) -> Fields:
    """`after` is where the sender's previous block ended: it tells a true gap from a lost message."""
    fields = {"start": block.start, "after": after, "samples": block.samples}
    if block.timestamps is not None:
        fields["timestamps"] = block.timestamps
    if block.markers:
        fields["markers"] = block.markers
    return fields


def read_block(fields: Fields) -> tuple[Block, int]:
    """The block, and where the one before it ended."""
    start = read(fields, "start", int)
    after = read(fields, "after", int, default=start)
    samples = read(fields, "samples", np.ndarray)
    timestamps = read(fields, "timestamps", np.ndarray, default=None)
    if not 0 <= after <= start <= MAX_INDEX:
        raise ProtocolError(f"start is {start} and after is {after}; they need 0 <= after <= start <= 2^62.")
    if samples.ndim != 2:
        raise ProtocolError(f"samples has shape {samples.shape}, not (samples, channels).")
    if timestamps is not None and timestamps.shape != samples.shape[:1]:
        raise ProtocolError(
            f"timestamps has shape {timestamps.shape}, not one for each of {len(samples)} samples."
        )
    markers = read_markers(fields) if fields.get("markers") else ()
    if markers and not len(samples):
        raise ProtocolError("a block with no samples cannot carry markers. Send a markers message.")
    return Block(start, samples, timestamps, markers), after


def read_markers(fields: Fields) -> tuple[Marker, ...]:
    markers = read(fields, "markers", tuple[Marker, ...])
    if sum(marker.size for marker in markers) > MOST_MARKER_SIZE:
        raise ProtocolError(f"its {len(markers)} markers are too much for one message. Split them.")
    return markers


def read(fields: Fields, key: str, expected: Any, default: Any = ...) -> Any:
    """`fields[key]` as the `expected` type: a plain type, an array, a record, or a tuple or dict of those."""
    value = fields.get(key)
    if type(value) is expected:
        return value
    if value is None and default is not ...:
        return default
    return _reader(expected)(value, key)


def read_record(fields: Fields, record: type[T]) -> T:
    """A record from its fields. Unknown fields are ignored, and an optional one may be nil."""
    values = {}
    for name, expected, reader, required, may_be_none in _layout(record):  # type: ignore[arg-type]
        if type(value := fields.get(name)) is expected:
            values[name] = value
        elif value is not None or required or (may_be_none and name in fields):
            values[name] = reader(value, name)
    try:
        return record(**values)
    except InputError as error:
        raise ProtocolError(str(error)) from error


def whole(value: Any) -> Any:
    """A whole float as an integer, since some languages have only floats. Any other value as it is."""
    return int(value) if type(value) is float and value.is_integer() else value


def _may_be_none(expected: Any) -> bool:
    return get_origin(expected) is UnionType and type(None) in get_args(expected)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype not in _DTYPE_NAMES:
            value = value.astype("<i8" if value.dtype.kind in "iu" else "<f8")
        data = value.tobytes() if value.nbytes < _SMALL_BYTES else value.ravel().data
        return {"dtype": _DTYPE_NAMES[value.dtype], "shape": value.shape, "data": data}
    if isinstance(value, np.generic):
        return value.item()
    return value.model_dump() if isinstance(value, Options) else fields_of(value)


def _unpack(body: bytes, most_items: int) -> Any:
    left = most_items

    def count(container: Any) -> Any:  # a megabyte of empty maps would otherwise become 69 MB
        nonlocal left
        left -= len(container) + 1
        if left < 0:
            raise ProtocolError(f"the map holds more than {most_items} values. Send numbers as an array.")
        return container

    longest = min(most_items, len(body))
    try:
        if 2 * len(body) < most_items:  # a byte counts twice at most: as a container, and as an item
            return msgpack.unpackb(body)
        return msgpack.unpackb(
            body, object_hook=count, list_hook=count, max_array_len=longest, max_map_len=longest
        )
    except (ValueError, TypeError, OverflowError) as error:
        reason = str(error)[:80] or type(error).__name__
        raise ProtocolError(f"the second frame is not valid msgpack ({reason}).") from error


@cache
def _layout(record: Any) -> list[tuple[str, Any, _Reader, bool, bool]]:
    """Each field's name, type and reader, whether it is required, and whether it may be None."""
    hints, layout = get_type_hints(record), []
    for field in dataclasses.fields(record):
        expected, required = hints[field.name], field.default is field.default_factory is dataclasses.MISSING
        layout.append((field.name, expected, _reader(expected), required, _may_be_none(expected)))
    return layout


@cache
def _reader(expected: Any) -> _Reader:
    """Made once for each type, since taking a type hint apart costs more than reading a value."""
    origin, arguments = get_origin(expected), get_args(expected)
    if _may_be_none(expected):
        present = _reader(arguments[0])
        return lambda value, key: None if value is None else present(value, key)
    if origin is Literal:
        return _reader(str)  # a newer sender may know more states
    conversions: dict[type, _Reader] = {}  # by the type that arrives
    if expected is np.ndarray:
        conversions[dict] = _array
    elif expected is float:
        conversions[int] = lambda value, _: float(value)
    elif expected is int:
        conversions[float] = lambda value, key: int(value) if value.is_integer() else _refuse(value, int, key)
    elif origin is tuple:
        conversions[list] = partial(_tuple, arguments[0])
    elif origin is dict:
        item = _reader(arguments[1])
        conversions[dict] = lambda value, key: {name: item(entry, key) for name, entry in value.items()}
    elif isinstance(expected, type) and dataclasses.is_dataclass(expected):
        conversions[dict] = lambda value, _: read_record(value, expected)
    elif origin is None and issubclass(expected, Options):
        conversions[dict] = lambda value, _: expected.checked(value)

    def read_value(value: Any, key: str) -> Any:
        if convert := conversions.get(type(value)):
            return convert(value, key)
        return value if type(value) is expected else _refuse(value, expected, key)

    return read_value


def _refuse(value: Any, expected: Any, key: str) -> NoReturn:
    if value is None:
        raise ProtocolError(f"{key} is missing.")
    names = {np.ndarray: "an array map", tuple: "a list"}
    wanted = names.get(get_origin(expected) or expected, expected.__name__)
    raise ProtocolError(f"{key} holds {type(value).__name__}, where {wanted} belongs.")


def _tuple(expected: Any, items: list, key: str) -> tuple:
    if set(map(type, items)) <= {expected}:
        return tuple(items)
    reader = _reader(expected)
    return tuple([reader(item, key) for item in items])


def _array(value: Fields, key: str) -> np.ndarray:
    name, data = value.get("dtype"), value.get("data")
    shape: Any = value.get("shape")
    if type(name) is not str or name not in _DTYPES:
        raise ProtocolError(f"{key} has dtype {reprlib.repr(name)}. Use one of {', '.join(_DTYPES)}.")
    if not _is_shape(shape) and not (type(shape) is list and _is_shape(shape := list(map(whole, shape)))):
        raise ProtocolError(f"{key} has shape {reprlib.repr(shape)}, which is not a list of lengths.")
    dtype = _DTYPES[name]
    if type(data) is not bytes or len(data) != math.prod(shape) * dtype.itemsize:
        raise ProtocolError(
            f"{key} needs {math.prod(shape) * dtype.itemsize} bytes of bin data for shape {shape}."
        )
    try:
        return np.ndarray(shape, dtype, data).copy()  # writable, or numba would compile every kernel again
    except (ValueError, OverflowError) as error:  # empty, yet with a length that NumPy cannot hold
        raise ProtocolError(f"{key} has the impossible shape {shape}.") from error


def _is_shape(shape: Any) -> bool:
    if type(shape) is not list or len(shape) > _MOST_DIMENSIONS:
        return False
    for length in shape:  # noqa: SIM110 - `all` takes three times as long
        if type(length) is not int or length < 0:
            return False
    return True
