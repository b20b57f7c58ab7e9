"""The sliding window, and the sums that are kept slab by slab."""
