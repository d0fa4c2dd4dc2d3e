"""EM for classifiers whose training rows have missing values. Every row's class is known."""
