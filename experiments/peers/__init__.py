"""Other systems, run on the same workloads."""
