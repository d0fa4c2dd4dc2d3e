"""Score-based search for a graph."""
