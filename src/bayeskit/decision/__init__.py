"""Loss matrices, conditional risk and the Bayes decision rule."""
