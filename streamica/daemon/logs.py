"""One line on standard error for each thing that happens."""

import logging


def printable(text: str) -> str:
    """Names come from outside, and must neither steer a terminal nor forge a line."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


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
