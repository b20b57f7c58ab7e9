"""Files, devices and stored state."""
