import contextlib
import signal

import click


@click.command()
@click.option("--dashboard", is_flag=True, help="Serve the live page, and keep running until Ctrl-C.")
@click.option("--http", metavar="HOST:PORT", help="The page's address.  [default: a free loopback port]")
def command(dashboard: bool, http: str | None) -> None:
    """Watch simulated EEG separate, through the real daemon."""
    from streamica.daemon.demo import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        run_demo(http or ("127.0.0.1:0" if dashboard else None))
