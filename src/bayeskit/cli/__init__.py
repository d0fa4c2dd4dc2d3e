"""The command: parse, call, print.

Subcommands import the library lazily, so that `--help` answers at once.
"""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from contextvars import copy_context
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from bayeskit._runtime.exceptions import BayeskitError, format_os_error
from bayeskit._runtime.language import set_language
from bayeskit._runtime.messages import localize_text
from bayeskit._runtime.version import __version__
from bayeskit.cli.options import Language, expand_option_groups
from bayeskit.cli.output import print_diagnostic, print_warnings
from bayeskit.cli.progress import show_terminal_progress
from bayeskit.cli.translation import (
    LocalizedCommand,
    LocalizedGroup,
    localize_typer_text,
    select_language,
)

SUBCOMMANDS = (
    *("fit", "predict", "explain", "evaluate", "export", "drift", "update", "cluster"),
    *("estimate", "compare", "learn", "query", "solve", "sample", "convert", "tables"),
    *("draw", "serve", "example", "compile"),
)
"""In the order of the help page. Each is a function in the module of the same name."""

_INTERRUPTED_STATUS = 128 + signal.SIGINT
_GC_THRESHOLD = 500_000  # more objects than the imports and the start of Numba allocate


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"bayeskit {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
    language: Language = None,
) -> None:
    """Probabilities and least-risk decisions from a table or a network, by Bayes' rule."""


@cache
def build_parser(names: tuple[str, ...] = SUBCOMMANDS) -> Any:
    """Import the subcommands in `names`, and build Typer's command for them."""
    app = typer.Typer(
        cls=LocalizedGroup,
        callback=_declare_global_options,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in names:
        subcommand = getattr(import_module(f"{__name__}.{name}"), name)
        app.command(cls=LocalizedCommand)(expand_option_groups(subcommand))
    return typer.main.get_command(app)


def run(arguments: Sequence[str]) -> int:
    """Run the command and return its exit status. Any error is one line on stderr."""
    return copy_context().run(_run_in_context, arguments)


def _run_in_context(arguments: Sequence[str]) -> int:
    try:
        set_language(select_language(arguments))
        with print_warnings(), show_terminal_progress():
            arguments = [*arguments] or ["--help"]
            parser = build_parser((arguments[0],) if arguments[0] in SUBCOMMANDS else SUBCOMMANDS)
            status = parser.main(arguments, "bayeskit", standalone_mode=False)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print_diagnostic("error", _format_error(error))
        return getattr(error, "exit_code", 1)
    return status or 0


def _format_error(error: Exception) -> str:
    if hasattr(error, "format_message"):  # Typer's errors, whose class varies with its version
        return localize_text(t"{localize_typer_text(error.format_message())} (see --help)")
    if isinstance(error, OSError) and error.strerror:
        return str(error).replace(error.strerror, format_os_error(error), 1)
    if isinstance(error, BayeskitError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return localize_text("out of memory")
    return localize_text(
        t"unexpected {type(error).__name__}: {error} (PYTHONDEVMODE=1 shows the traceback)"
    )


def _ensure_buffered(stream: io.TextIOWrapper) -> io.TextIOWrapper:
    """Return `stream`, or a line-buffered replacement if it writes directly to a raw file.

    Under PYTHONUNBUFFERED, a short write drops its remaining bytes without an error. A buffered
    writer retries them, and raises `OSError` if they cannot be written.
    """
    if not isinstance(stream.buffer, io.RawIOBase):
        return stream
    return io.TextIOWrapper(io.BufferedWriter(stream.buffer), stream.encoding, line_buffering=True)


def _install_signal_handlers() -> None:
    """Exit silently on a closed pipe, and unwind on termination to delete incomplete files."""
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for name in {"SIGTERM", "SIGHUP"} & {*vars(signal)}:
        if signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))


def _configure_standard_streams() -> None:
    """Replace closed streams, and make stdout buffered and safe in any locale."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = _ensure_buffered(sys.stdout)
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> NoReturn:
    """Run the command as a process, and exit with its status."""
    # Imports and Numba's compiler allocate long-lived objects, which each collection traverses.
    gc.set_threshold(_GC_THRESHOLD)
    _install_signal_handlers()
    _configure_standard_streams()
    if status := run(sys.argv[1:]):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or a failed write fails again at exit
    if status == _INTERRUPTED_STATUS:
        os._exit(status)  # the stack has unwound, and a normal exit would wait for any compilation
    gc.freeze()  # or the collections at exit take up to a second
    sys.exit(status)
