"""`streamica demo`: simulated EEG, whose true mixing is known, through the real daemon."""

import contextlib
import time
import warnings
from functools import partial

import numpy as np
from rich.console import Console

from streamica import simulate
from streamica.daemon.config import load_config
from streamica.daemon.logs import COMPILING
from streamica.daemon.progress import progress_bar
from streamica.daemon.supervisor import running
from streamica.errors import StreamicaError
from streamica.ica.scores import matched_sir_db, sir_db
from streamica.io.replay import paced
from streamica.net.producer import Producer
from streamica.net.subscriber import Subscriber
from streamica.records import Block, Model

_CHANNELS, _RATE, _SECONDS, _SPEED = 16, 250, 120, 12
_BLOCK = 25
_SHOWN_S = (3, 5, 7, 10, 15, 20, 30, 45, 60, 80, 100, 120)
_RECOVERED_DB = 15.0
_ANY_PORT = "tcp://127.0.0.1:*"
_SILENCE_S = 30.0  # a status comes every second, also while kernels compile


def run_demo(http: str | None) -> None:
    """With `http`, go on in real time for the page's sake."""
    console = Console(highlight=False, soft_wrap=True)
    names, samples, mixing = simulate.eeg(_CHANNELS, _RATE, _SECONDS, np.random.default_rng(0), bursts=0)
    console.print(
        f"[bold]Simulated EEG:[/] {_CHANNELS} channels at {_RATE} Hz, of Gaussian rhythms and blinks, "
        f"at {_SPEED}× real time."
    )
    console.print("producer -> gateway -> moments -> solver -> subscriber, joined by ZeroMQ\n")
    config = load_config(listen=_ANY_PORT, publish=_ANY_PORT, http=http, remove=("eye",))
    with contextlib.ExitStack() as stack:
        with progress_bar("starting") as progress:
            endpoints = stack.enter_context(running(config, partial(progress, COMPILING)))
            subscriber = stack.enter_context(Subscriber(endpoints["publish"], kinds=["model", "status"]))
            _await_solver(subscriber)
        if http:
            console.print(f"[bold]Open {endpoints['page']}[/] to watch. Ctrl-C ends the demo.\n")
        units, types = ["uV"] * _CHANNELS, ["eeg"] * _CHANNELS
        producer = Producer(
            endpoints["listen"], names, _RATE, name="demo", units=units, types=types, live=False
        )
        stack.enter_context(producer)
        table = _Table(console, mixing)
        for block in paced(Block(0, samples).split(_BLOCK), _SPEED * _RATE):
            producer.send(block.samples)
            while message := subscriber.receive(0):
                if message.kind == "model":
                    table.show(message.value)
        producer.flush()
        deadline = time.monotonic() + _SILENCE_S
        while not table.is_complete and (message := subscriber.receive(deadline - time.monotonic())):
            if message.kind == "model":
                table.show(message.value)
        table.conclude(_fastica_db(samples, mixing))
        subscriber.close()
        while http:
            for block in paced(Block(0, samples).split(_BLOCK // 2), _RATE):
                producer.send(block.samples)


def _fastica_db(samples: np.ndarray, mixing: np.ndarray) -> float:
    from sklearn.decomposition import FastICA

    with warnings.catch_warnings(action="ignore"):  # it does not converge
        return sir_db(FastICA(random_state=0).fit(samples).components_ @ mixing)


def _await_solver(subscriber: Subscriber) -> None:
    while message := subscriber.receive(_SILENCE_S):
        if message.kind == "status" and message.value["stages"]["solver"]["alive"]:
            return
    raise StreamicaError("the daemon did not start. See its output above.")


class _Table:
    """Scores models against the true mixing, and prints a row now and then."""

    def __init__(self, console: Console, mixing: np.ndarray) -> None:
        self._console, self._mixing = console, mixing
        self._due_s = list(_SHOWN_S)
        self._last: Model | None = None
        console.print("[bold]signal  model  state         recovered  signal-to-interference ratio")
        self._row(0, "-", "unseparated", mixing)

    @property
    def is_complete(self) -> bool:
        return not self._due_s

    def show(self, model: Model) -> None:
        self._last, seconds = model, model.valid_from / _RATE
        if self._due_s and seconds >= self._due_s[0]:
            self._due_s = [due for due in self._due_s if due > seconds]
            self._row(
                seconds, str(model.version), model.state.replace("_", " "), model.unmixing @ self._mixing
            )

    def conclude(self, fastica_db: float) -> None:
        if not self._last:
            raise StreamicaError("the daemon published no model. See its output above.")
        before, after = sir_db(self._mixing), sir_db(self._last.unmixing @ self._mixing)
        eyes = [
            str(id_) for id_, label in zip(self._last.ids, self._last.labels, strict=False) if label == "eye"
        ]
        self._console.print(
            f"\nSeparation rose from {before:.1f} dB at the sensors to [bold]{after:.1f} dB[/].\n"
            f"FastICA reaches {fastica_db:.1f} dB on all the samples: it cannot tell Gaussian sources apart."
        )
        if eyes:
            self._console.print(f"Blinks were found unaided, and removed: component {', '.join(eyes)}.")
        self._console.print("Next: streamica run --input YOUR_RECORDING.edf --http 127.0.0.1:7480")

    def _row(self, seconds: float, version: str, state: str, transfer: np.ndarray) -> None:
        ratio, recovered = sir_db(transfer), np.sum(matched_sir_db(transfer) > _RECOVERED_DB)
        brick = "#" if self._console.options.ascii_only else "█"
        bar = (
            f"[{'green' if ratio > _RECOVERED_DB else 'yellow'}]{brick * round(np.clip(ratio, 0, 40) * 0.7)}"
        )
        self._console.print(
            f"{seconds:4.0f} s  {version:>5}  {state:<12}  {recovered:>3} of {transfer.shape[1]}  "
            f"{ratio:5.1f} dB {bar}"
        )
