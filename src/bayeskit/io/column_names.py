"""Lookup and deduplication of column names."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from bayeskit.io.cells import normalize_labels


def find_names(requested: Iterable[str], names: Iterable[str]) -> list[int | None]:
    """Return the index in `names` of each requested name, or None where it is absent.

    An exact match has priority over the only name that differs in case alone. No name matches
    twice: if both 'x' and 'X' are requested, a table with only 'x' lacks 'X'.
    """
    queries = normalize_labels(requested)
    if not queries:
        return []
    available = normalize_labels(names)
    # Built in reverse, so that the first of two equal names is kept.
    indices = dict(zip(reversed(available), reversed(range(len(available))), strict=True))
    if unmatched := set(queries) - indices.keys():
        candidates = defaultdict(list)
        for name in indices.keys() - queries:
            candidates[_fold_name(name)].append(indices[name])
        query_counts = Counter(map(_fold_name, unmatched))
        for name in unmatched:
            key = _fold_name(name)
            if len(candidates[key]) == query_counts[key] == 1:
                indices[name] = candidates[key][0]
    return list(map(indices.get, queries))


def match_columns(requested: Collection[str], names: Sequence[str]) -> set[str]:
    """Return those of `names` that `find_names` matches with a requested name."""
    return {names[index] for index in find_names(requested, names) if index is not None}


def _fold_name(name: str) -> str:
    """Fold case and whitespace, since header cells are often wrapped over lines."""
    return " ".join(name.casefold().split())


def deduplicate_names(header: Iterable[str]) -> list[str]:
    """Return unique names for a header: `column_3` for an empty third, `x_2` for a second `x`."""
    cells = normalize_labels(header)
    if all(cells) and len(set(cells)) == len(cells):
        return cells
    reserved, unassigned = set(cells), set(cells) - {""}
    suffixes: dict[str, int] = {}
    names = []
    for number, cell in enumerate(cells, 1):
        name = stem = cell or f"column_{number}"
        while name in reserved and cell not in unassigned:
            suffixes[stem] = suffixes.get(stem, 1) + 1
            name = f"{stem}_{suffixes[stem]}"
        unassigned.discard(cell)
        reserved.add(name)
        names.append(name)
    return names


def find_duplicates(values: Sequence[Any]) -> list[Any]:
    """Return the distinct values that occur more than once."""
    if len(set(values)) == len(values):
        return []
    return [value for value, count in Counter(values).items() if count > 1]
