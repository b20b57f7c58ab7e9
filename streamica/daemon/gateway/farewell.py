"""The end of a replay, which subscribers must hear before the daemon exits."""

import math
import time

from streamica.daemon.gateway.lane import Lane
from streamica.daemon.gateway.outputs import Outputs

_PATIENCE_S = 8.0


class Farewell:
    """A subscriber whose queue has overflowed hears nothing until it catches up, so this may be repeated."""

    def __init__(self, outputs: Outputs, lossless: bool) -> None:
        self._outputs, self._lossless = outputs, lossless
        self._deadline = math.inf

    def say(self, lane: Lane) -> bool:
        """True once the sockets may be closed. Closing then waits for what they still hold."""
        outputs, now = self._outputs, time.monotonic()
        if outputs.held:
            return False
        self._deadline = min(self._deadline, now + _PATIENCE_S)
        outputs.position(lane)
        for publisher in outputs.publishers:
            publisher.publish("finished", "", {})
            publisher.socket.linger = -1 if self._lossless else round(max(self._deadline - now, 1) * 1000)
        return not outputs.held and (now > self._deadline or not outputs.overflows)
