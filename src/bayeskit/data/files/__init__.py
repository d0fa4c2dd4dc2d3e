"""Files read in chunks, as streams of tables.

Each chunk is typed independently and reports the properties that it inferred. If two chunks
conflict, the stream restarts the pass with a request from `type_reconciliation`.
"""
