"""Results: as tables and records, in files, and compared."""
