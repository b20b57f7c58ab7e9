"""Runs one stage in this process."""

import contextlib
import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import zmq

from streamica.daemon.config import Config, load_config
from streamica.daemon.endings import unwinding
from streamica.daemon.lifeline import Lifeline, SupervisedLifeline
from streamica.daemon.logs import start_logging
from streamica.errors import InputError, StreamicaError
from streamica.net import sockets
from streamica.net.keys import daemon_key
from streamica.net.link import Host
from streamica.net.security import Guard

_LINKS = {"gateway": ["moments"], "moments": ["moments", "solver"], "solver": ["solver"]}


def run_alone(name: str, config_file: Path | None) -> None:
    start_logging(name)
    _run(name, load_config(config_file), Lifeline())


def run_supervised(name: str, handle: int) -> None:
    lifeline = SupervisedLifeline(handle)
    start_logging(name, lifeline.log_level)
    # The supervisor tells when stages are up. That two have met would be noise before another's error.
    logging.getLogger(Host.__module__).setLevel(logging.WARNING)
    try:
        _run(name, Config.model_validate_json(lifeline.config_json), lifeline)
    except StreamicaError as error:
        lifeline.beat(error=str(error))  # the supervisor prints it, once
        sys.exit(1)


def _run(name: str, config: Config, lifeline: Lifeline) -> None:
    if name != "gateway":
        _give_way()
    if name == "dashboard":
        return _serve_dashboard(config, lifeline)
    for link in _LINKS[name]:
        if not getattr(config.stages, link):
            raise InputError(f"the {name} stage needs an endpoint for {link}. Set it under [stages].")
    stage = import_module(f"streamica.daemon.{name}.stage")  # each loads only its own libraries
    context = zmq.Context()
    # Until its loop takes over the signals. The solver binds nothing, and its workers end by themselves.
    tidy_ending = contextlib.nullcontext() if name == "solver" else unwinding()
    try:
        with tidy_ending, Guard(context, config.keys) as guard:
            stage.serve(config, lifeline, context, guard)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        context.destroy()  # waits, if a replay has finished, until subscribers have been sent everything


def _give_way() -> None:
    """Never interrupt the gateway on waking. A lower priority would also give way to every other program."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with contextlib.suppress(OSError):  # a sandbox may forbid it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _serve_dashboard(config: Config, lifeline: Lifeline) -> None:
    from streamica.dashboard.server import serve

    if not config.http:
        raise InputError('the dashboard needs an address. Set http = "127.0.0.1:7480".')
    publish = sockets.beside("", config.publish or sockets.DEFAULT_PUBLISH)
    samples = config.publish_samples and sockets.beside("", config.publish_samples)
    key = daemon_key(config.keys) if config.keys else None
    serve(
        config.http,
        publish,
        samples,
        key,
        config.token_file,
        lambda url: lifeline.beat(endpoints={"page": url}),
    )
