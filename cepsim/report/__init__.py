"""Reports: one HTML page, and its figures."""
