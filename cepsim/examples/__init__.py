"""Example queries, and a month of flights to run them on."""
