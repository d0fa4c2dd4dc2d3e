"""Table files, the interpretation of cells, read options and atomic writes.

A file is read in three steps: `file_content` loads its bytes, a format in `formats` splits them
into a `RawTable`, and `column_parsing` infers each column's type. The rules for cells (`cells`,
`number_parsing`, `temporal_grammar`) apply to in-memory frames too.
"""
