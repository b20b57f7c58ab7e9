"""Lab Streaming Layer, in and out."""

from streamica.io.lsl.inlet import open_lsl
from streamica.io.lsl.outlets import Outlets

__all__ = ["Outlets", "open_lsl"]
