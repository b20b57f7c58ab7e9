"""Send a command to a running daemon."""

from collections.abc import Iterable
from pathlib import Path

import zmq

from streamica import wire
from streamica.errors import ProtocolError, StreamicaError
from streamica.net import sockets
from streamica.net.security import connect


def send_command(
    control: str,
    kind: str,
    stream: str,
    entries: Iterable[int | str],
    key: Path | str | None = None,
    timeout: float = 5.0,
) -> wire.Fields:
    """`kind` is an action of `streamica ctl`. With an empty `stream`, the daemon's only stream is meant."""
    with sockets.create(zmq.DEALER) as socket:
        connect(socket, control, key)
        sockets.send(socket, wire.encode(kind, stream, {"entries": list(entries)}))
        if not socket.poll(round(timeout * 1000)):
            raise StreamicaError(sockets.no_answer(control, timeout))
        answer, _, fields = wire.decode(sockets.receive(socket))
    if answer == "refused":
        raise ProtocolError(fields["reason"])
    return fields
