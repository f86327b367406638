"""Figures of the tables of results and checks."""
