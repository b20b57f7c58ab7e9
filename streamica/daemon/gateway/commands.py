"""What `streamica ctl` can change in a running gateway."""

import reprlib

from streamica import wire
from streamica.artefacts.removal import component_id
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.registry import Registry
from streamica.daemon.gateway.requests import Reply
from streamica.errors import ProtocolError
from streamica.settings import Settings


def take_command(registry: Registry, peer: bytes, kind: str, stream: str, fields: wire.Fields) -> Reply:
    """`remove` adds entries to a stream's list. `keep` takes them off, or with no entries empties it."""
    if kind not in ("remove", "keep"):
        raise ProtocolError(f"the commands are remove and keep, not {reprlib.repr(kind)}.")
    lane = _lane(registry, stream)
    entries = {
        _key(lane, entry): wire.whole(entry) for entry in wire.read(fields, "entries", list, default=[])
    }
    listed = {_key(lane, entry): entry for entry in lane.settings.remove}
    if kind == "remove":
        _refuse_unknown_ids(lane, list(entries))
        remove = tuple((listed | entries).values())
    elif unlisted := entries.keys() - listed.keys():
        raise ProtocolError(
            f"{min(unlisted)!r} is not on the list, which holds {', '.join(listed) or 'nothing'}."
        )
    else:
        remove = tuple(entry for text, entry in listed.items() if entries and text not in entries)
    if remove != lane.settings.remove:
        registry.set_remove(lane, Settings.checked({"remove": remove}).remove)
    return "done", lane.name, {"remove": remove, "removed": lane.demixer.removed}


def _key(lane: Lane, entry: object) -> str:
    """3, "3" and "IC3" are one entry, unless that is a channel's name."""
    number = None if entry in lane.info.channels else component_id(wire.whole(entry))
    return str(entry if number is None else number)


def _lane(registry: Registry, stream: str) -> Lane:
    every = list(registry)
    if not every:
        raise ProtocolError("the daemon has no stream open. Start one first.")
    if not stream and len(every) == 1:
        return every[0]
    if lane := registry.get(stream):
        return lane
    raise ProtocolError(f"name one of the daemon's streams: {', '.join(lane.name for lane in every)}.")


def _refuse_unknown_ids(lane: Lane, entries: list[str]) -> None:
    ids = lane.demixer.model.ids if lane.demixer.model else ()
    for entry in entries:
        if entry.isdecimal() and entry not in lane.info.channels and int(entry) not in ids:
            raise ProtocolError(
                f"no component has id {entry}. The ids are: {', '.join(map(str, ids)) or 'none yet'}."
            )
