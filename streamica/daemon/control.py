"""What `streamica ctl` can change in a running gateway."""

import reprlib

from streamica import wire
from streamica.daemon.lane import Lane
from streamica.daemon.lanes import Lanes
from streamica.daemon.requests import Reply
from streamica.errors import ProtocolError


def take_command(lanes: Lanes, peer: bytes, kind: str, stream: str, fields: wire.Fields) -> Reply:
    """`remove` adds entries to a stream's list. `keep` takes them off, or with no entries empties it."""
    if kind not in ("remove", "keep"):
        raise ProtocolError(f"the commands are remove and keep, not {reprlib.repr(kind)}.")
    lane = _lane(lanes, stream)
    entries = [str(entry) for entry in wire.read(fields, "entries", list, default=[])]
    current = [str(entry) for entry in lane.settings.remove]
    if kind == "remove":
        _refuse_unknown_ids(lane, entries)
        remove = tuple(dict.fromkeys(current + entries))
    elif unlisted := [entry for entry in entries if entry not in current]:
        raise ProtocolError(
            f"{unlisted[0]!r} is not on the list, which holds {', '.join(current) or 'nothing'}."
        )
    else:
        remove = tuple(entry for entry in current if entries and entry not in entries)
    lanes.set_remove(lane, remove)
    return "done", lane.name, {"remove": remove, "removed": lane.demixer.removed}


def _lane(lanes: Lanes, stream: str) -> Lane:
    every = list(lanes)
    if lane := every[0] if not stream and len(every) == 1 else lanes.get(stream):
        return lane
    if not every:
        raise ProtocolError("the daemon has no stream open. Start one first.")
    raise ProtocolError(f"name one of the daemon's streams: {', '.join(lane.name for lane in every)}.")


def _refuse_unknown_ids(lane: Lane, entries: list[str]) -> None:
    ids = lane.demixer.model.ids if lane.demixer.model else ()
    for entry in entries:
        if entry.isdecimal() and entry not in lane.info.channels and int(entry) not in ids:
            raise ProtocolError(
                f"no component has id {entry}. The ids are: {', '.join(map(str, ids)) or 'none yet'}."
            )
