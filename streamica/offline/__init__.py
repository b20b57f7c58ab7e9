"""Whole recordings.

`jobs.run_job` is `separate` and `clean`: it opens a file, learns a model, and writes the recording that
`derived` makes of the two. `saved` fits a recording to a model from elsewhere.
`many` runs jobs side by side, `export` writes an ICA file for MNE, and
`description` is `inspect`. `report` draws a job's page, from a `digest` and with `drawing`.
"""
