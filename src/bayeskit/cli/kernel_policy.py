"""When a subcommand compiles. One that declares no threshold compiles every kernel call.

Numba takes about half a second to start, and seconds to compile after an installation, which a
process that runs one small job never regains. An interpreted step takes about a microsecond.
The number of kernel calls grows with the input, so only a job on small files is interpreted.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from bayeskit._runtime.exceptions import InputError
from bayeskit._runtime.jit import interpret_below, interpreter_threshold
from bayeskit._runtime.parallel import limit_threads
lazy from bayeskit.io.decompression import get_read_errors, open_decompressed
lazy from bayeskit.precompilation.compile_ahead import compile_ensemble_ahead, compile_search_ahead

# The more kernel calls a job makes, the lower its threshold.
SINGLE_PASS_THRESHOLD = 100_000
SEARCH_THRESHOLD = 10_000
ITERATIVE_THRESHOLD = 2_000
MAX_INPUT_BYTES = 32_000


def interpret_small_job(
    *inputs: str | None, threshold: int = SINGLE_PASS_THRESHOLD, max_bytes: int = MAX_INPUT_BYTES
) -> None:
    """Interpret calls of under `threshold` steps, if no file of `inputs` exceeds `max_bytes`.

    The setting lasts until the subcommand ends, since `run` gives each a context of its own. If
    one subcommand calls another, the first setting applies.
    """
    if all(_is_small_file(Path(path), max_bytes) for path in inputs if path):
        interpret_below(interpreter_threshold.get() or threshold)


def compile_models_ahead(names: Sequence[str], n_jobs: int | None) -> AbstractContextManager[None]:
    """Limit threads to `n_jobs`, and compile ahead if `names` includes the model "auto"."""
    return _compile_ahead(compile_ensemble_ahead if "auto" in names else nullcontext, n_jobs)


def compile_learning_ahead(numeric: str | None, n_jobs: int | None) -> AbstractContextManager[None]:
    """Limit threads to `n_jobs`, and compile ahead if `numeric` makes every variable discrete."""
    return _compile_ahead(nullcontext if numeric == "gaussian" else compile_search_ahead, n_jobs)


@contextmanager
def _compile_ahead(
    start_compiling: Callable[[], AbstractContextManager[object]], n_jobs: int | None
) -> Iterator[None]:
    """Call `start_compiling`, unless the job is interpreted, and so may never import Numba."""
    with limit_threads(n_jobs), nullcontext() if interpreter_threshold.get() else start_compiling():
        yield


def _is_small_file(path: Path, max_bytes: int) -> bool:
    """Whether `path` is a regular file of at most `max_bytes`, also when it is decompressed.

    A pipe, directory or pattern may have any size, and a few kB of Parquet any number of rows.
    """
    if not path.is_file() or path.stat().st_size > max_bytes or path.suffix.lower() == ".parquet":
        return False
    with (
        suppress(InputError, *get_read_errors()),
        path.open("rb") as file,
        open_decompressed(file, path.name) or file as content,
    ):
        return len(content.read(max_bytes + 1)) <= max_bytes
    return True  # the subcommand reports the error
