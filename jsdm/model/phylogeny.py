"""Coefficients that covary between species along a tree.

A term's coefficients have the covariance spread² (signal C + (1 - signal) I), where C is the phylogeny's
correlation matrix. That has the eigenvectors of C whatever the signal, so C is factorised once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from jsdm.kernels.centring import LOG_ROOT_2PI
from jsdm.model import variables
from jsdm.model.priors import Priors

SIGNAL = "phylogenetic_signal"


@dataclass(frozen=True)
class _Related(variables.Centred):
    """`variables.coefficients` under another prior, which two more parameters describe.

    They are the eigenvectors (species, contrast), and each one's variance at unit spread.
    """

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return super().forward(value, *inputs[:-2])

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return super().backward(value, *inputs[:-2])

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return super().log_jac_det(value, *inputs[:-2])

    def log_density(self, value: TensorVariable, *parameters: Any) -> TensorVariable:
        mean, spread, *_, vectors, variances = parameters
        contrasts = ((value - mean) / spread[:, None]) @ vectors
        each = contrasts**2 / variances + pt.log(variances) + 2 * pt.log(spread)[:, None]
        return -(each / 2 + LOG_ROOT_2PI).sum()

    def random(self, *parameters: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        mean, spread, *_, vectors, variances = parameters
        return mean + spread[:, None] * (np.sqrt(variances) * rng.standard_normal(mean.shape)) @ vectors.T


_independent = variables.coefficients
_related = _Related(_independent.op, _independent.signature.replace("->", ",(s,s),(s)->"), ())


def related_coefficients(
    name: str, *parameters: Any, dims: tuple[str, str], correlation: np.ndarray, priors: Priors
) -> TensorVariable:
    """As `variables.coefficients`, with this correlation between species and a signal that scales it."""
    values, vectors = np.linalg.eigh(correlation)
    shape = (
        variables.data(f"signal_{part}", getattr(priors, f"signal_{part}")) for part in ("alpha", "beta")
    )
    signal = variables.starting_at(0.5, pm.Beta(SIGNAL, *shape))
    variances = signal * variables.data("tree_eigenvalues", np.maximum(values, 0)) + (1 - signal)
    return _related(name, *parameters, variables.data("tree_eigenvectors", vectors), variances, dims=dims)
