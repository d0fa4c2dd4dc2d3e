"""The compilation policy: the one module that configures Numba.

A kernel is a plain function over arrays. It is compiled serial and without the GIL, to be run on
a thread pool: Numba's `parallel=True` aborts after a fork. It is compiled without `fastmath`, so
NaN reliably marks a missing value, and compiled and interpreted runs agree up to rounding.

A call is interpreted if and only if its estimated step count is below the interpreter threshold
of its context. The default threshold is zero, so every call is compiled.
"""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, update_wrapper
from importlib import import_module
from pickle import UnpicklingError
from typing import Any

lazy import numba
lazy import numpy as np

from bayeskit._runtime.cancellation import raise_if_cancelled, run_interruptibly
lazy from bayeskit._runtime.cache_locator import allow_read_only_cache

interpreter_threshold: ContextVar[int] = ContextVar("interpreter_threshold", default=0)
"""The step count from which a kernel call is compiled."""

_CACHE_ATTEMPTS = 2  # the second attempt follows a reset of the cache, and so rewrites it
_EXTENSION_MODULES = (
    "address_intrinsic",
    "exponential_intrinsic",
    "popcount_intrinsic",
    "scalar_loop_intrinsic",
    "simd_intrinsics",
)
_NUMBA_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_dispatcher_lock = threading.RLock()
_unregistered_subroutines: list[Callable[..., Any]] = []  # registering one would import Numba


def interpret_below(step_count: int) -> AbstractContextManager[object]:
    """Interpret kernel calls of fewer than `step_count` steps, in the block and its workers."""
    return interpreter_threshold.set(step_count)


def divide_threshold(repeat_count: int) -> AbstractContextManager[object]:
    """Share the threshold among the `repeat_count` iterations of a loop in the block.

    The interpreted steps of the whole loop then have the bound of those of one iteration.
    """
    return interpret_below(interpreter_threshold.get() // max(repeat_count, 1))


class Kernel[**P, R]:
    """A function that Numba compiles, unless a call is below the interpreter threshold."""

    def __init__(self, function: Callable[P, R], estimate_steps: Callable[..., int]) -> None:
        self.function = function
        self.estimate_steps = estimate_steps
        self._is_compiled = False
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the kernel. A damaged or unwritable cache is reset or bypassed."""
        raise_if_cancelled()
        threshold = interpreter_threshold.get()
        if threshold and self.estimate_steps(*args, **kwargs) < threshold:
            with np.errstate(all="ignore"):
                return self.function(*args, **kwargs)
        attempt_count = 0
        while True:
            dispatcher = self.dispatcher
            try:
                if not self._is_compiled:
                    self._compile_first_signature(dispatcher, args)
                return dispatcher(*args, **kwargs)
            except Exception as error:
                if attempt_count == _CACHE_ATTEMPTS or not _is_cache_error(error, dispatcher, args):
                    raise
            self._reset_cache()
            attempt_count += 1
            if attempt_count == _CACHE_ATTEMPTS:
                self.dispatcher = self._create_dispatcher(cache=False)

    def __reduce__(self) -> str:
        """Pickle by name, so that another process uses its own compiled code."""
        return self.function.__qualname__

    @cached_property
    def dispatcher(self) -> Any:
        """Numba's dispatcher, which compiles the function for each signature."""
        try:
            with _dispatcher_lock, allow_read_only_cache():
                return self._create_dispatcher(cache=True)
        except RuntimeError, OSError:  # no cache directory is usable
            return self._create_dispatcher(cache=False)

    def _create_dispatcher(self, *, cache: bool) -> Any:
        with _dispatcher_lock:
            for module in _EXTENSION_MODULES:  # importing one registers its Numba extensions
                import_module(f"bayeskit._runtime.{module}")
            while _unregistered_subroutines:
                register = numba.extending.register_jitable(forceinline=True, **_NUMBA_OPTIONS)
                register(_unregistered_subroutines.pop())
            return numba.njit(self.function, cache=cache, **_NUMBA_OPTIONS)

    def _compile_first_signature(self, dispatcher: Any, args: tuple[Any, ...]) -> None:
        """Compile on another thread: LLVM runs for seconds, and its callbacks discard Ctrl-C."""
        if hasattr(dispatcher, "compile") and len(args) == self.function.__code__.co_argcount:
            with _pause_garbage_collection():
                run_interruptibly(lambda: dispatcher.compile(tuple(map(numba.typeof, args))))
        self._is_compiled = True

    def _reset_cache(self) -> None:
        """Empty the cache's index, which is corrupt or, after a failed save, names stale code.

        `recompile` empties the index, and a new dispatcher has no signatures to compile again.
        If the cache is read-only, the new index is in a writable directory, which then takes over.
        """
        with suppress(RuntimeError, OSError):
            self._create_dispatcher(cache=True).recompile()


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Numba's compiler allocates millions of objects, and collecting adds a tenth to its time."""
    if was_enabled := gc.isenabled():  # if another thread paused it, that thread resumes it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _is_cache_error(error: Exception, dispatcher: Any, args: tuple[Any, ...]) -> bool:
    """Whether a call failed in loading or saving machine code, and so before the kernel ran.

    Kernels do no I/O. Unpickling a corrupt file can raise any type of error, but leaves the
    dispatcher without code for the types of `args`.
    """
    if isinstance(error, OSError | EOFError | UnpicklingError):
        return True
    if isinstance(error, numba.NumbaError) or not hasattr(dispatcher, "signatures"):
        return False
    return tuple(map(numba.typeof, args)) not in dispatcher.signatures


def kernel[**P, R](
    steps: Callable[..., int] = lambda first, *_: first.size,
) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Return a decorator that makes a function a `Kernel`.

    Parameters
    ----------
    steps : callable, optional
        Estimates a call's inner-loop steps from its arguments. The default is the size of the
        first argument.
    """
    return lambda function: Kernel(function, steps)


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Make `function` callable from kernels, which inline its machine code.

    Numba's time to compile a function grows faster than its length, which includes a copy of an
    inner function for each call. A subroutine is analysed once, and separately.
    """
    _unregistered_subroutines.append(function)
    return function


def to_readonly(array: Any) -> Any:
    """Return a read-only view, so that writable and read-only input share one compiled kernel."""
    view = array.view()
    view.setflags(False)  # `write`: a keyword would double the time of this function
    return view
