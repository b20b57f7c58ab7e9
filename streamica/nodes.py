"""Nodes for streamz graphs: `Stream.separate` and `Stream.from_subscriber`."""

import asyncio
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from streamz import Source, Stream

from streamica.records import Block

if TYPE_CHECKING:
    from streamica.engine.separator import Separator
    from streamica.net.subscriber import Message, Subscriber

_POLL_S = 0.1  # the longest that `stop` waits


@Stream.register_api()
class separate(Stream):
    """Pushes each array, DataFrame or `Block` to a `Separator`, and emits its `Output`.

    A `Block` carries its sample index, so a gap between two of them is known as one.
    """

    def __init__(self, upstream: Stream, separator: "Separator", **options: Any) -> None:
        self.separator = separator
        super().__init__(upstream, **options)

    def update(self, x: Any, who: Any = None, metadata: Any = None) -> Any:
        output = self.separator.push(x.samples, x.start) if isinstance(x, Block) else self.separator.push(x)
        return self._emit(output, metadata)


@Stream.register_api(staticmethod)
class from_subscriber(Source):
    """Emits a `Subscriber`'s messages from `start()` until `stop()` or the end of a replay.

    The next message is taken only once the graph has dealt with the last, so a slow graph builds no queue
    here: it gets "missed" messages. The subscriber is the caller's to close, once this has stopped.
    """

    def __init__(self, subscriber: "Subscriber", **options: Any) -> None:
        self._subscriber = subscriber
        self._receiving = threading.Lock()  # a socket may be used by one thread at a time
        self._ended: Future[None] = Future()
        super().__init__(**options)

    def start(self) -> None:
        if self.stopped and self.started:
            self._ended = Future()
        super().start()

    def stop(self) -> None:
        super().stop()
        with self._receiving:
            pass  # from here on the subscriber is not in use

    def wait(self, timeout: float | None = None) -> None:
        """Block until this has stopped, and raise whatever a node raised."""
        self._ended.result(timeout)

    async def run(self) -> None:
        ended = self._ended
        try:
            # After a `stop` and a quick `start`, a newer run has taken over.
            while not self.stopped and ended is self._ended:
                if message := await asyncio.to_thread(self._receive):
                    await asyncio.gather(*self._emit(message))
                elif self._subscriber.finished:
                    self.stop()
        except Exception as error:
            self.stop()
            ended.set_exception(error)
            raise  # streamz's loop logs it, for those who do not wait
        ended.set_result(None)

    def _receive(self) -> "Message | None":
        with self._receiving:
            return None if self.stopped else self._subscriber.receive(_POLL_S)
