"""SPECTRE: speculative parallel windows under consumption."""

ENGINES: dict[str, str] = {}
