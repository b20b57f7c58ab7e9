"""The solver stage: turns snapshots into models, on local processes or a Dask cluster. It keeps no state."""
