"""HYPERSONIC: hybrid state and data parallelism."""

ENGINES: dict[str, str] = {}
