"""`bayeskit serve`: serve a model over HTTP, with a page on which to explore it."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayeskit._runtime.exceptions import (
    InputError,
    build_unique_dict,
    format_os_error,
    format_value,
)
from bayeskit._runtime.optional_dependencies import import_optional
from bayeskit._runtime.task_scopes import track_task
from bayeskit.cli.models import open_any_model
from bayeskit.cli.options import Encoding, Loss
from bayeskit.cli.output import print_message
lazy from bayeskit.server.access import is_loopback
lazy from bayeskit.server.app import create_app
lazy from bayeskit.server.listener import format_url, open_socket, run_server

_GC_THRESHOLD = 50_000  # below the command's, so that a collection delays a request only briefly
_TOKEN_VARIABLE = "BAYESKIT_TOKEN"
_MAX_TOKEN_FILE_BYTES = 4096


def serve(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A saved model, a network or an influence diagram.")
    ],
    *,
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="N", min=0, max=65535, help="0 selects a free port.")
    ] = 8000,
    loss: Loss = None,
    token_file: Annotated[
        str | None,
        Option(metavar="FILE", help=f"The token that clients must send. Or set {_TOKEN_VARIABLE}."),
    ] = None,
    allowed_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="The host name of a proxy. Repeatable."),
    ] = None,
    limits: Annotated[
        list[str] | None,
        Option("--limit", metavar="NAME=N", help="Such as timeout=60 or max_rows=500. Repeatable."),
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Serve a model over HTTP, with a page on which to explore it."""
    for module in ("fastapi", "uvicorn"):
        import_optional(module, "serve")
    token = _read_token(token_file)
    if token is None and not is_loopback(host):
        raise InputError(
            t"--host {format_value(host)} is not loopback, so it needs a token: "
            t"set {_TOKEN_VARIABLE}, or give --token-file"
        )
    parsed_limits = build_unique_dict(map(_parse_limit, limits or ()), "--limit names {} twice")
    open_socket(host, port).close()  # fail early, but accept no connection before the warm-up ends
    estimator, name = open_any_model(model, encoding), Path(model).name
    with track_task("Compiling"):
        app = create_app(
            estimator,
            loss=loss,
            name=name,
            token=token,
            allowed_hosts=allowed_hosts or (),
            limits=parsed_limits,
        )
    with open_socket(host, port) as listener:
        print_message(t"Serving {name} at {format_url(listener)} (Ctrl-C stops it)")
        sys.stdout.flush()
        gc.set_threshold(_GC_THRESHOLD)
        run_server(app, listener)


def _read_token(path: str | None) -> str | None:
    if path is None:
        return os.environ.get(_TOKEN_VARIABLE, "").strip() or None
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(_MAX_TOKEN_FILE_BYTES).decode("utf-8-sig", "replace").strip()
    except OSError as error:
        raise InputError(t"cannot read {path}: {format_os_error(error)}") from None


def _parse_limit(entry: str) -> tuple[str, float]:
    name, _, text = entry.partition("=")
    try:
        value = float(text)
    except ValueError:
        raise InputError(t"--limit takes NAME=NUMBER, not {format_value(entry)}") from None
    return name.strip().replace("-", "_"), int(value) if value.is_integer() else value
