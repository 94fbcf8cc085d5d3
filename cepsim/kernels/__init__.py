"""Compiled parts that the reference and the engines share."""
