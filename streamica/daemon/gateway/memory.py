"""What streams cost in the daemon's memory, which `limits.window_bytes` bounds."""

from streamica import wire
from streamica.engine.memory import learner_bytes
from streamica.records import Block, StreamInfo
from streamica.settings import Settings

MOST_ROOM_BYTES = 256 * 2**20  # for one stream's queues

_LEAST_ROOM_BYTES = 256 * 2**10
_LEAST_ROOM_S = 2.0  # of signal; an eighth may be unacknowledged, which is a dozen rounds of acknowledgements
# A model has about four (n, n) arrays. The gateway holds it as a record, a message, a checkpoint and the
# demixer's weights, and the moments stage as a record and a message.
_MODEL_MATRICES = 4 * 6
_OBJECT_BYTES = 128 * 2**10  # its Python objects and its connection's buffers


def least_room(info: StreamInfo) -> int:
    """The queues that a stream needs to keep up. It has more while the limit allows."""
    signal_bytes = round(_LEAST_ROOM_S * info.sample_rate) * 8 * len(info.channels)
    return min(max(signal_bytes, _LEAST_ROOM_BYTES), MOST_ROOM_BYTES)


def model_bytes(info: StreamInfo) -> int:
    return _MODEL_MATRICES * 8 * len(info.channels) ** 2


def stream_bytes(info: StreamInfo, settings: Settings) -> int:
    """What is set aside for a stream. Raises `InputError` if its settings do not suit it."""
    return learner_bytes(info, settings) + model_bytes(info) + least_room(info) + _OBJECT_BYTES


def queued_bytes(block: Block) -> int:
    """No more than its producer counts for it, or one that keeps to its window would be refused."""
    marker_bytes = sum(32 + len(marker.text) for marker in block.markers) if block.markers else 0
    return wire.cost(block.samples.nbytes + marker_bytes)
