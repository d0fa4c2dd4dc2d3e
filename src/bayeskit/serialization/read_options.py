"""A model's read options as the header field `reading`."""

from collections.abc import Mapping
from typing import Any

from bayeskit.io.cell_options import CellOptions
from bayeskit.serialization.archive import check_content


def pack_read_options(options: CellOptions) -> dict[str, Any]:
    """Return the header field of `options`, or no field if all have their defaults."""
    fields = {"missing": list(options.missing), "decimal": options.decimal}
    return {"reading": {key: value for key, value in fields.items() if value}} if options else {}


def unpack_read_options(header: Mapping[str, Any]) -> CellOptions:
    """Validate the field of `pack_read_options`, and return the options."""
    fields = header.get("reading", {})
    missing, decimal = fields.get("missing", []), fields.get("decimal")
    are_strings = isinstance(missing, list) and all(isinstance(marker, str) for marker in missing)
    check_content(are_strings and decimal in (None, ".", ","), "its reading options are invalid")
    return CellOptions.from_arguments(missing, decimal)
