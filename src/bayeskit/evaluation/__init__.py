"""Cross-validation and comparison of classifiers."""
