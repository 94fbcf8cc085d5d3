"""Parallel engines, a folder for each system. None of them uses the reference."""
