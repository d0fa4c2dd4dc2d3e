"""The densities of numeric columns, by the names that ``numeric=`` and ``--numeric`` take.

Importing this module loads no numerical library.
"""

from functools import cache
from pkgutil import resolve_name

lazy from bayeskit.distributions.numeric_density import NumericDensity

NUMERIC_DENSITIES = {
    "gaussian": "bayeskit.distributions.gaussian:Gaussian",
    "lognormal": "bayeskit.distributions.lognormal:LogNormal",
    "poisson": "bayeskit.distributions.poisson:Poisson",
    "kde": "bayeskit.distributions.kernel_density:KernelDensity",
}
"""The subclass of `NumericDensity` for each name, in the order in which worked steps list them."""


@cache
def get_density_class(name: str) -> type[NumericDensity]:
    """Return the class that is registered under `name`."""
    density_class: type[NumericDensity] = resolve_name(NUMERIC_DENSITIES[name])
    return density_class


def list_numeric_options() -> list[str]:
    """Return the values of ``numeric=``: every density, and "bins"."""
    return [*sorted(NUMERIC_DENSITIES), "bins"]
