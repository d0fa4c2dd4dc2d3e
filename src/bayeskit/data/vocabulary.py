"""A hash table that assigns consecutive IDs to distinct tokens."""

from typing import Any

import numpy as np

from bayeskit._runtime.array_types import Array, IntArray
from bayeskit._runtime.jit import kernel, to_readonly
from bayeskit.data.tokenization import StringSpans
from bayeskit.io.labels import FIBONACCI_MULTIPLIER

_MAX_INSERT_BATCH = 1 << 18


class Vocabulary:
    """Tokens with IDs from 1 in order of first appearance; 0 is the ID of any unknown token.

    Tokens are compared by code point, so a hash collision never merges two of them.
    """

    def __init__(self, tokens: StringSpans | None = None) -> None:
        self._allocate_table(16, 16)
        if tokens is not None:
            self.add_tokens(tokens)

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.tokens,)

    @property
    def tokens(self) -> StringSpans:
        """The tokens in order of ID."""
        offsets = self._offsets[: self._size + 1]
        return StringSpans(self._code_points[: offsets[-1]], offsets[:-1], offsets[1:])

    def find_tokens(self, tokens: StringSpans) -> Array:
        """Return the ID of each token."""
        return self._resolve_ids(tokens, insert=False)

    def add_tokens(self, tokens: StringSpans) -> Array:
        """Insert the unknown tokens, and return the ID of each token."""
        code_points, starts, stops = tokens
        if len(starts) > _MAX_INSERT_BATCH:  # capacity is reserved as if every token were new
            batch_starts = range(0, len(starts), _MAX_INSERT_BATCH)
            batches = (slice(start, start + _MAX_INSERT_BATCH) for start in batch_starts)
            spans = (StringSpans(code_points, starts[batch], stops[batch]) for batch in batches)
            return np.concatenate([*map(self.add_tokens, spans)])
        max_tokens = self._size + len(starts)
        max_length = int(self._offsets[self._size] + stops.sum() - starts.sum())
        if max_tokens >= len(self._offsets) or max_length > len(self._code_points):
            existing = self.tokens
            self._allocate_table(1 << (max_tokens + self._size).bit_length(), 2 * max_length)
            self._resolve_ids(existing, insert=True)
        return self._resolve_ids(tokens, insert=True)

    def _allocate_table(self, token_capacity: int, code_point_capacity: int) -> None:
        self._size = 0
        self._code_points = np.empty(code_point_capacity, np.uint32)
        self._offsets = np.zeros(token_capacity, np.int64)
        self._buckets = np.zeros(2 * token_capacity, np.uint32)

    def _resolve_ids(self, tokens: StringSpans, *, insert: bool) -> Array:
        ids = np.empty(len(tokens.starts), np.uint32)
        table = self._code_points, self._offsets, self._buckets, self._size
        self._size = _probe_table(*map(to_readonly, tokens), *table, insert, ids)  # type: ignore[call-arg]
        return ids


@kernel(lambda code_points, *_: 3 * len(code_points))
def _probe_table(
    code_points: Array,
    starts: IntArray,
    stops: IntArray,
    stored: Array,
    offsets: IntArray,
    buckets: Array,
    size: int,
    insert: bool,
    ids: Array,
) -> int:
    """Probe `buckets`, whose length is a power of 2, linearly. Return the new size."""
    mask, one = np.uint64(len(buckets) - 1), np.uint64(1)
    for i in range(len(starts)):
        start, length = np.uint64(starts[i]), np.uint64(stops[i] - starts[i])
        key = length
        for k in range(length):
            key = (key + code_points[start + np.uint64(k)]) * FIBONACCI_MULTIPLIER
        bucket = ((key ^ (key >> np.uint64(32))) * FIBONACCI_MULTIPLIER >> np.uint64(32)) & mask
        while buckets[bucket]:
            offset, matched = np.uint64(offsets[buckets[bucket] - one]), np.uint64(0)
            if np.uint64(offsets[buckets[bucket]]) - offset == length:
                while matched < length and stored[offset + matched] == code_points[start + matched]:
                    matched += one
                if matched == length:
                    break
            bucket = (bucket + one) & mask
        if insert and not buckets[bucket]:
            for k in range(stops[i] - starts[i]):
                stored[offsets[size] + k] = code_points[starts[i] + k]
            offsets[size + 1] = offsets[size] + stops[i] - starts[i]
            size += 1
            buckets[bucket] = size
        ids[i] = buckets[bucket]
    return size
