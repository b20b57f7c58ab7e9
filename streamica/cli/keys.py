from pathlib import Path

import click


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("clients", nargs=-1)
@click.option("--revoke", multiple=True, metavar="CLIENT", help="Take a client off the allow-list.")
def command(folder: Path, clients: tuple[str, ...], revoke: tuple[str, ...]) -> None:
    """Make the keys that let other machines connect.

    Creates the daemon's key in FOLDER if it has none, and a key for each of CLIENTS.
    Start the daemon with --keys FOLDER, and give each client its own .secret file.
    """
    from streamica.net import keys

    for name in revoke:
        keys.revoke_client(folder, name)
        click.echo(f"revoked {name}; restart the daemon to end connections that are already open")
    for path in keys.create_folder(folder):
        click.echo(f"wrote {path}")
    for name in clients:
        click.echo(f"wrote {keys.add_client(folder, name)}; move it to that client and pass it as --key")
    click.echo(f"allowed clients: {', '.join(keys.allowed_clients(folder)) or 'none'}")
