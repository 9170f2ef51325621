"""What quantisation costs a net, and its repair.

`lifting` turns a quantised net of any format into a `Model`: a float net, and the roundings that the file does to it.
A `Plan` says which of those are done, and how; `simulation` runs one. `ranking` measures each rounding, `causes`
explains it, and `repair` searches for a better plan and writes it back in the file's format.
"""
