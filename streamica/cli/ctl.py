from pathlib import Path

import click

from streamica.cli import _options


@click.command()
@click.argument("action", type=click.Choice(["remove", "keep", "bad", "good", "freeze", "unfreeze", "save"]))
@click.argument("what", nargs=-1)
@click.option("--stream", default="", metavar="NAME", help="Needed if the daemon has several.")
@_options.connect
@click.option("--control", metavar="ENDPOINT", help="Its control endpoint.  [default: the one it announces]")
@_options.key
def command(
    action: str,
    what: tuple[str, ...],
    stream: str,
    connect: str | None,
    control: str | None,
    key: Path | None,
) -> None:
    """Change what a running daemon does with a stream.

    \b
    remove [WHAT]...  Also remove these: eye, muscle, heart, line, channel_noise,
                      all, a component's id or a reference channel. With none,
                      show the list.
    keep [WHAT]...    Take these off that list. With none, empty it.
    bad [NAME]...     Stop learning from these channels. With none, show them.
    good [NAME]...    Learn from these again. With none, from all.
    freeze            Hold the model. Faults and changes are still reported.
    unfreeze          Learn again.
    save FILE         Save the model on this machine, for --model.
    """
    from streamica.daemon.logs import printable
    from streamica.net import sockets
    from streamica.net.commands import send_command
    from streamica.net.subscriber import fetch_status

    if action in ("freeze", "unfreeze", "save") and len(what) != (action == "save"):
        raise click.UsageError(f"{action} takes {'one FILE' if action == 'save' else 'no further argument'}.")
    if not control:
        publish = connect or sockets.DEFAULT_PUBLISH
        control = sockets.beside(publish, fetch_status(publish, key)["endpoints"]["control"])
    entries = () if action == "save" else _options.comma_separated(None, None, what)
    done = send_command(control, action, stream, entries, key)
    listed, ids, bads = (", ".join(map(str, done[field])) for field in ("remove", "removed", "bads"))
    if action == "save":
        from streamica.io.checkpoint import decode
        from streamica.io.saved_models import write_checkpoint

        checkpoint = decode(done["model"])
        write_checkpoint(checkpoint, Path(what[0]))
        outcome = f"saved model {checkpoint.model.version} as {what[0]}"
    elif action in ("remove", "keep"):
        outcome = f"to remove: {listed or 'none'}; now removing {f'IC {ids}' if ids else 'no component'}"
    elif action in ("bad", "good"):
        outcome = f"bad channels: {bads or 'none'}"
    else:
        outcome = "frozen" if done["frozen"] else "learning"
    click.echo(printable(f"{done['stream']}: {outcome}"))
    if action == "freeze" and done.get("kept") is False:
        click.echo(
            "warning: the daemon has no --state, so after a restart, even of its gateway stage, the stream "
            "learns again. Run it with --state DIR, or use `ctl save FILE` and then --model FILE --frozen.",
            err=True,
        )
