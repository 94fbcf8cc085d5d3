"""Active instance stacks: matching straight on a disordered stream."""

ENGINES: dict[str, str] = {}
