"""Samples as they come and go: pipes, MQTT and BrainFlow boards.

A source is a function that takes an address and a `request.Request`, and returns a stream's description and
an iterator of its blocks. `pipe` and `mqtt` only fetch bytes, which `decoding` and `rows` turn into blocks.
A sink is a context manager that gives a function to write bytes with, and `encoding` makes those.
"""
