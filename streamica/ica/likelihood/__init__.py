"""Newton steps on the likelihood, from samples (`climb`) or from sums (`tracking`)."""
