"""The moments stage: keeps each stream's sliding window, and hands snapshots to a free solver."""
