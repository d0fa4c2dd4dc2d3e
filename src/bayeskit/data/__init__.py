"""Tables and streams: schema inference, encoding, discretization and tokenization."""
