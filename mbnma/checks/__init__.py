"""Checks of a fitted model: held-out prediction, deviance, predictive checks and prior sensitivity."""
