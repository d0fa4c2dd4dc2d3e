"""Table file formats. Each defines a `TableFormat`, which `registry` lists."""
