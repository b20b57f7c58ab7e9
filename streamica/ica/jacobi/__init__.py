"""Rotations in closed form, from samples (JO) or from the moment matrix M (IJO). Start at `sweeps`."""

from streamica.ica.jacobi.sweeps import eta

__all__ = ["eta"]
