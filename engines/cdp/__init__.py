"""Column-based delayed processing of TESLA rules, on the CPU and the GPU."""

ENGINES: dict[str, str] = {}
