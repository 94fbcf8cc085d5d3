"""Parameter sweeps on Spark."""
