"""Arrays in, arrays out. Samples are rows, and an unmixing matrix has one row per component."""
