"""The live page, metrics and health check."""
