from pathlib import Path

import click

from streamica.cli import _options


@click.command()
@click.argument("file", type=_options.PATH)
@click.option(
    "--connect", metavar="ENDPOINT", help="Where the daemon listens.  [default: tcp://127.0.0.1:7471]"
)
@_options.speed
@click.option("--name", metavar="NAME", help="What to call the stream.  [default: the file's name]")
@_options.channels
@_options.names
@_options.sample_rate
@_options.file_stream
@click.option("--timeout", default=60.0, metavar="S", show_default=True, help="Give up on a silent daemon.")
@_options.key
def command(
    file: Path,
    connect: str | None,
    speed: float | None,
    name: str | None,
    channels: tuple[str, ...],
    names: tuple[str, ...],
    sample_rate: float | None,
    stream: str | None,
    timeout: float,
    key: Path | None,
) -> None:
    """Send a recording to a running daemon, as a device would."""
    from streamica.daemon.logs import printable
    from streamica.errors import InputError
    from streamica.io.reading import open_recording
    from streamica.io.replay import RecordedStream, replay
    from streamica.net.producer import Producer
    from streamica.net.sockets import DEFAULT_LISTEN
    from streamica.wire import MAX_NAME_BYTES

    speed = 1.0 if speed is None else speed
    if not speed >= 0:
        raise InputError(f"--speed is 0 or more, not {speed:g}.")
    recording = RecordedStream(open_recording(file, channels, sample_rate, stream, names))
    info, sent = recording.info, 0
    with Producer(
        connect or DEFAULT_LISTEN,
        info.channels,
        info.sample_rate,
        name=name or printable(file.stem).encode()[:MAX_NAME_BYTES].decode(errors="ignore"),
        units=info.units,
        types=info.types,
        positions=info.positions,
        live=speed > 0,
        key=key,
        timeout=timeout,
    ) as producer:
        for block in replay(recording, speed):
            for marker in block.markers:
                producer.mark(marker.text, marker.sample, marker.duration, marker.channels)
            producer.send(block.samples, block.timestamps, block.start)
            sent += len(block.samples)
    click.echo(f"sent {sent:,} samples of {len(info.channels)} channels as stream {producer.info.name}")
