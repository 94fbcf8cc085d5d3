"""Verification: strategies, properties, planted faults and counterexamples."""
