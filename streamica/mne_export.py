"""A model as an MNE ICA object."""
