"""Parallel engines, a folder for each system. None of them uses the reference.

A folder's `ENGINES` maps each of its engines' names to `module:Class`. `REAL_ENGINES` does
the same for those that run on real hardware. No folder imports another: what they share is in the
modules beside them.
"""
