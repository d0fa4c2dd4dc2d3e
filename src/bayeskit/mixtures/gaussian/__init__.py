"""Gaussian mixtures, for numeric columns. `model` holds the estimator."""
