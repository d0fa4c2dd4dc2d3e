"""The directory of a kernel's cache. Unlike Numba's default, it may be read-only.

Numba skips a directory that it cannot write, even if that holds the compiled code. A container
image is usually built by one user and run by another.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numba import config
from numba.core.caching import InTreeCacheLocator, UserProvidedCacheLocator, UserWideCacheLocator


class KernelCacheLocator:
    """Numba's choice of a writable directory, unless only a read-only one has the kernel."""

    @staticmethod
    def from_function(function: Any, source_path: str) -> Any:
        """Return the locator for `function`, or None if no directory is usable."""
        writable = _find_writable_locator(function, source_path)
        if writable and _has_index(writable, function):
            return writable
        preferred = _create_preferred_locator(function, source_path)
        return preferred if _has_index(preferred, function) else writable


@contextmanager
def allow_read_only_cache() -> Iterator[None]:
    """Use `KernelCacheLocator` for the dispatchers that the block creates, and for no others.

    Locators that the user set in NUMBA_CACHE_LOCATOR_CLASSES take precedence.
    """
    previous = config.CACHE_LOCATOR_CLASSES
    config.CACHE_LOCATOR_CLASSES = previous or f"{__name__}.KernelCacheLocator,ZipCacheLocator"
    try:
        yield
    finally:
        config.CACHE_LOCATOR_CLASSES = previous


def find_cache_directory() -> Path | None:
    """Return the directory under which kernels are saved, or None if none is writable."""
    locator = _find_writable_locator(find_cache_directory, __file__)
    if isinstance(locator, InTreeCacheLocator):
        return Path(__file__).parents[1]
    return Path(locator.get_cache_path()).parent if locator else None


def has_empty_cache(function: Any) -> bool:
    """Return whether the file that defines `function` can cache its kernels, but has none yet.

    A stale cache is not empty. Numba replaces its index before its code, so a second process that
    refilled it could make this one load the old code.
    """
    source_path = function.__code__.co_filename
    if not (writable := _find_writable_locator(function, source_path)):
        return False
    directories = (
        Path(locator.get_cache_path())
        for locator in (writable, _create_preferred_locator(function, source_path))
    )
    return not any(any(path.glob(f"{Path(source_path).stem}.*.nbi")) for path in directories)


def _create_preferred_locator(function: Any, source_path: str) -> Any:
    locator_type = UserProvidedCacheLocator if config.CACHE_DIR else InTreeCacheLocator
    return locator_type(function, source_path)


def _find_writable_locator(function: Any, source_path: str) -> Any:
    return (
        UserProvidedCacheLocator.from_function(function, source_path)
        or InTreeCacheLocator.from_function(function, source_path)
        or UserWideCacheLocator.from_function(function, source_path)
    )


def _has_index(locator: Any, function: Any) -> bool:
    name = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
    pattern = f"{name}-{locator.get_disambiguator()}.*.nbi"
    return any(Path(locator.get_cache_path()).glob(pattern))
