"""Errors for estimates that do not exist or could not be computed."""

from bayeskit._runtime.exceptions import InputError


class NoMaximumError(InputError):
    """The likelihood has no unique maximum, or the optimizer did not find it."""


class NoModeError(InputError):
    """The density has no unique maximum."""


class UndefinedMoment(InputError):
    """The integral that defines a moment has no value, finite or infinite."""


class NotConverged(InputError):
    """A posterior, or one of its moments, could not be computed accurately."""
