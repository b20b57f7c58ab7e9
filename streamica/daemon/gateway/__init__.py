"""The gateway stage: takes samples in, applies each stream's latest model, and publishes."""
