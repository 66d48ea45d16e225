"""Files and frames to float64 arrays.

From the bottom: `sources` and `files` yield raw cells, `columns` types them, `intake` keeps and
orders rows, `expressions` and `transforms` compute on them, `formulas` wraps formulaic, `coding`
lays out the matrix, and `design` joins them.
"""
