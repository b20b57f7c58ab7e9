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


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))
