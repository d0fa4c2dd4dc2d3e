"""AutoBayes: several generative classifiers, weighted by their leave-one-out log loss."""
