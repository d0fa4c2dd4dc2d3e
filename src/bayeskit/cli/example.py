"""`bayeskit example`: evaluate models on the packaged synthetic loans, or copy examples."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.text_table import escape_control_characters
from bayeskit.cli.evaluate import evaluate
from bayeskit.cli.files import TableOptions
from bayeskit.cli.kernel_policy import interpret_small_job
from bayeskit.cli.output import print_message
from bayeskit.cli.training_options import TrainingOptions
from bayeskit.examples import find_example_file
from bayeskit.io.atomic_write import write_atomically
lazy from bayeskit.precompilation.compile_ahead import compile_ensemble_ahead

_DEFAULT_FILE_NAMES = ("loans.csv", "loss.csv", "sprinkler.bif")
_INTERPRETER_THRESHOLD = 25_000  # above that of `evaluate`, since this is usually a first run


def example(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="Only copy these, such as lihang_4_1 or watermelon3.0."),
    ] = None,
    copy: Annotated[
        Path | None,
        Option(metavar="DIRECTORY", help="First copy the example files into this directory."),
    ] = None,
) -> None:
    """Evaluate lending decisions on a table of made-up loans, or copy a textbook's table."""
    files = [find_example_file(name) for name in names or _DEFAULT_FILE_NAMES]
    output_directory = (copy or Path()).expanduser()
    if names or copy:
        _copy_files(files, output_directory)
    if names:
        for file in files:
            print(escape_control_characters(str(output_directory / file.name)))
        return
    print_message("Synthetic loans: lend, refuse or review? This runs:")
    print("  bayeskit evaluate loans.csv --target outcome --loss loss.csv\n")
    loans, loss, _ = map(str, files)
    interpret_small_job(threshold=_INTERPRETER_THRESHOLD)
    training_options = TrainingOptions("outcome")
    with compile_ensemble_ahead():
        evaluate(loans, loss=loss, training_options=training_options, table_options=TableOptions())
    if copy is None:
        print()
        print_message("To get both files and a small network: bayeskit example --copy .")
    else:
        message = t"{', '.join(_DEFAULT_FILE_NAMES)} are in {output_directory.resolve()}"
        print()
        print_message(message)


def _copy_files(files: list[Path], output_directory: Path) -> None:
    """Copy all files, or none if any would overwrite different content."""
    contents = {output_directory / file.name: file.read_bytes() for file in files}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(t"{path} already exists: move it, or choose another directory")
    output_directory.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        with write_atomically(path) as file:
            file.write(content)
