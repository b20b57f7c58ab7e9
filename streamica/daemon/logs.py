"""One line on standard error for each thing that happens."""

import logging

COMPILING = "compiling kernels, which only the first run does"


def printable(text: str) -> str:
    """Names come from outside, and must neither steer a terminal nor forge a line."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def one_line(error: BaseException) -> str:
    """An error that was not foreseen, for a message."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}".rstrip(".: ")


def fate_of(exit_code: int) -> str:
    """How a process ended. Signal 9 is how the system ends one when memory runs out."""
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    return f"was killed by signal {-exit_code}" + ", perhaps for lack of memory" * (exit_code == -9)


def start_logging(stage: str, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(f"%(asctime)s %(levelname)s {stage}: %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.root.addHandler(handler)
    logging.getLogger("streamica").setLevel(level)


class Tally:
    """Counts something that may happen very often, so that it cannot flood the log."""

    def __init__(self) -> None:
        self.count = 0

    def add(self) -> bool:
        """Whether this one is worth a line: the first, second, fourth, eighth and so on are."""
        self.count += 1
        return self.count.bit_count() == 1


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))
