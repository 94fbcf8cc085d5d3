"""The event table, its readers, and lateness under K-slack."""
