"""Latent class models, for any mix of column types. `model` holds the estimator."""
