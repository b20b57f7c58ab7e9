"""Delimited text, as devices and spreadsheets write it.

`reader` takes a file through these steps:

1. `lines` cuts it into runs of whole lines.
2. `layout` finds where the data begin, with `marks` for the separator and `header` for the lines above.
3. `cells` parses each run into a chunk of columns.
4. `shapes` refuses a table whose rows are not samples, and drops repeated rows.
5. `columns` tells the signals from the rest by their cells. `easy` names those of one headerless format.
6. `timing` finds the sample rate and the gaps, with `times` to read a time column.
"""
