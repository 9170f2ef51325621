"""A better plan for a model, and the net that carries it out.

`moves` says what can be changed; `integer` and `widening` propose changes and measure what each is worth. `search`
finds how many of them the `budget` needs. `qdq_writer` and `splicing` write a plan in the file's format.
"""
