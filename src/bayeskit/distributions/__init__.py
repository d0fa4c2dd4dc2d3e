"""Conditional distributions, their likelihoods, and the results of queries."""
