"""Least absolute bound ICA. Start at `fit`."""
