"""Recognising artefacts, and subtracting them."""
