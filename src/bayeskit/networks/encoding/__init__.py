"""A table as the states of discrete variables, for learning tables and graphs alike."""
