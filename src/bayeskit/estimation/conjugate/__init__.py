"""Conjugate priors, whose posterior is in the same family and has a closed form."""

from bayeskit.estimation.conjugate.dirichlet import Beta, Dirichlet
from bayeskit.estimation.conjugate.gamma import Gamma
from bayeskit.estimation.conjugate.normal import Normal, NormalInverseGamma

__all__ = ["Beta", "Dirichlet", "Gamma", "Normal", "NormalInverseGamma"]
