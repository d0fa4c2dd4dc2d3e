"""Directed acyclic graphs, d-separation and spanning trees."""
