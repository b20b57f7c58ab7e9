"""Whole recordings.

`jobs.run_job` is `separate` and `clean`: it opens a file, learns a model, and writes the recording that
`derived` makes of the two. `saved` fits a recording to a model from elsewhere.
`faults` finds gaps and dead channels on the way. `many` runs jobs side by side, on the recordings that
`finding` picks. `export` writes an ICA file for MNE, and `description` is `inspect`.
`report` draws a job's page with `drawing`, from a `digest`, each source's `rhythm`, and `reasons`.
"""
