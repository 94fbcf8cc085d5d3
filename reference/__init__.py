"""Ground truth: the plain-Python `spec`, and the compiled sequential engine."""
