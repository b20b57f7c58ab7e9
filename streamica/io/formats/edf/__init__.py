"""EDF, BDF and their "+" forms."""
