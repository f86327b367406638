"""Simulated trials, and studies of how analyses behave on them."""
