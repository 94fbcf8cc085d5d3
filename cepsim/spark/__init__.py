"""The data pipeline, sweeps and verification campaigns on Spark."""
