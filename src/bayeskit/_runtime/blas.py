"""Control of the threads of BLAS, so that results are repeatable."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy from threadpoolctl import ThreadpoolController

_blas_lock = threading.RLock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Run BLAS on one thread, because its rounding depends on the number of threads."""
    with _blas_lock, _get_blas_controller().limit(limits=1):
        yield


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")
