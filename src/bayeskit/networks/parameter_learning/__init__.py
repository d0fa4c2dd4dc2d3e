"""Estimation of the tables of a given graph: by counting, or by EM."""
