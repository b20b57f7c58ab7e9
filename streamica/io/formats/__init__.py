"""One module or folder for each family of file formats, which `catalogue` lists.

`open_*` gives a `Recording` as the file has it, which `reading.open_recording` completes. `write_*` returns
the columns that the format could hold.
"""
