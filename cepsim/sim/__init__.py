"""The modelled machine, and what an engine that runs on it looks like."""
