"""The five papers' experiments, and our own: a folder of sweep files and claims for each."""
