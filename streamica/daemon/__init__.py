"""The stages as processes, and what keeps them running."""
