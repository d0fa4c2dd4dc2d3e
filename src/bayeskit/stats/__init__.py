"""Additive sufficient statistics, smoothing and the EM loop."""
