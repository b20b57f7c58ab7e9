"""What `streamica ctl` can change in a running gateway."""

import reprlib
from itertools import compress

from streamica import wire
from streamica.artefacts.removal import CLASSES, component_id
from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.registry import Registry
from streamica.daemon.gateway.requests import Reply
from streamica.errors import ProtocolError
from streamica.io.checkpoint import encode
from streamica.records import Event
from streamica.records.channels import named

_KINDS = ("remove", "keep", "bad", "good", "freeze", "unfreeze", "save")


def take_command(registry: Registry, peer: bytes, kind: str, stream: str, fields: wire.Fields) -> Reply:
    if kind not in _KINDS:
        raise ProtocolError(f"the commands are {', '.join(_KINDS)}, not {reprlib.repr(kind)}.")
    lane, saved = _lane(registry, stream), {}
    entries = [wire.whole(entry) for entry in wire.read(fields, "entries", list, default=[])]
    if kind in ("remove", "keep"):
        remove = _removal(lane, entries, kind == "remove")
        event = Event(
            "remove_changed", lane.position, f"asked to remove {', '.join(map(str, remove)) or 'nothing'}"
        )
        registry.change(lane, event, remove=remove)
    elif kind in ("bad", "good"):
        bads = _bads(lane, entries, kind == "bad")
        event = Event(
            "bads_changed", lane.position, f"channels marked bad: {', '.join(bads) or 'none'}", bads
        )
        registry.change(lane, event, bads=bads)
    elif kind == "freeze":
        registry.change(lane, Event("frozen", lane.position, "the model is held as it is"), frozen=True)
    elif kind == "unfreeze":
        registry.change(lane, Event("unfrozen", lane.position, "learning goes on"), frozen=False)
    elif lane.newest:
        # The client writes the file, so that nobody can have the daemon write to a path.
        saved = {"model": encode(lane.checkpoint(lane.newest))}
    else:
        raise ProtocolError("the stream has no model to save yet. Wait for its first.")
    return (
        "done",
        lane.name,
        lane.commanded | {"removed": lane.demixer.removed, "kept": registry.keeps_state} | saved,
    )


def _removal(lane: Lane, given: list, adding: bool) -> tuple[int | str, ...]:
    """The list with these entries added or taken off. Taking off none empties it."""
    entries = {_key(lane, entry): entry for entry in given}
    listed = {_key(lane, entry): entry for entry in lane.settings.remove}
    if adding:
        _refuse_unknown_ids(lane, list(entries))
        return tuple((listed | entries).values())
    if "all" in listed and "all" not in entries and entries.keys() & CLASSES:
        del listed["all"]
        listed |= {name: name for name in CLASSES}
    if unlisted := entries.keys() - listed.keys():
        raise ProtocolError(
            f"{min(unlisted)!r} is not on the list, which holds {', '.join(listed) or 'nothing'}."
        )
    return tuple(entry for text, entry in listed.items() if entries and text not in entries)


def _bads(lane: Lane, given: list, adding: bool) -> tuple[str, ...]:
    channels = lane.info.channels
    listed, chosen = named(lane.settings.bads, channels), named(list(map(str, given)), channels)
    return tuple(compress(channels, listed | chosen if adding else listed & ~chosen & bool(given)))


def _key(lane: Lane, entry: object) -> str:
    """3, "3" and "IC3" are one entry, unless that is a channel's name."""
    number = None if entry in lane.info.channels else component_id(entry)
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
