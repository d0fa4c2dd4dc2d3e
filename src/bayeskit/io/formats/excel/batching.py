"""Batches of small sheets, since one Polars call takes longer than scanning such a sheet."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

XML_SCHEMA = pl.Schema({"sheet": pl.Int64, "xml": pl.String})

_MIN_BATCH_BYTES = 1 << 22


def batch_by_size[T](items: Iterable[T], count_bytes: Callable[[T], float]) -> Iterator[list[T]]:
    """Yield lists of consecutive `items`, each ending with the item that makes it a few MB."""
    batch, byte_count = [], 0.0
    for item in items:
        batch.append(item)
        if (byte_count := byte_count + count_bytes(item)) >= _MIN_BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0.0
    if batch:
        yield batch


def batch_xml_blocks(blocks: Iterable[tuple[int, pl.Series]]) -> Iterator[pl.DataFrame]:
    """Yield frames of `XML_SCHEMA`, from pairs of a sheet's index and a block of its XML."""
    for batch in batch_by_size(blocks, lambda pair: pair[1].estimated_size()):
        sheets, texts = zip(*batch, strict=True)
        yield pl.DataFrame({"sheet": sheets, "xml": pl.concat(texts)}, XML_SCHEMA)
