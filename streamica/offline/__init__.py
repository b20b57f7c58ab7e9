"""Whole recordings: describe, separate, clean, report and export."""
