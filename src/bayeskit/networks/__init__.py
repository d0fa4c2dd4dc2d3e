"""Discrete Bayesian networks: definition, file formats and learning."""
