"""Limits on a query's size, far above what people write, so that refusal is quick."""

MAX_CHARACTERS = 200_000
MAX_NESTING = 100
MAX_VARIABLES = 1_000
MAX_ALTERNATIVES = 256
MAX_FLAT_STEPS = 10_000  # over all alternatives
MAX_REPEAT = 1_000_000
