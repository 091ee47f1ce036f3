"""The prior of the species' coefficients, which has heavy tails and may follow a tree.

A coefficient is its expected value plus unit × spread × c × sinh(tails × g), where c makes the variance of
c × sinh(tails × g) one. The species' units have a geometric mean of 1, and so no part in the Jacobian.
For one term, the species' g are normal with the covariance signal C + (1 - signal) I, where C is the tree's
correlation matrix. That has the eigenvectors of C whatever the signal, so C is factorised once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from jsdm.model import variables
from jsdm.model.centring import LOG_ROOT_2PI
from jsdm.model.pilot import Pilot
from jsdm.model.priors import SIGNAL, Priors
from jsdm.model.variables import data
from jsdm.ops import Reparameterisation

_CENTRING = Reparameterisation("jsdm.model.centring.coefficients", (2, 0, 0, 2), 5)
_COORDINATES = "(q,s),(q),(q,s),(s),(q,q,s),(q,s)"
_COUNT = _COORDINATES.count("(")
_NORMAL = 1e-6  # tails that are as good as none, and can be divided by


@dataclass(frozen=True)
class _Coefficients(variables.Centred):
    """The coordinates of `centring.coefficients`, under a prior whose own parameters follow those.

    They are the mean, the units, the width c × spread and the tails; and with a tree, the eigenvectors
    (species, contrast) and their variances.
    """

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return super().forward(value, *inputs[: 2 + _COUNT])

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return super().backward(value, *inputs[: 2 + _COUNT])

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return super().log_jac_det(value, *inputs[: 2 + _COUNT])

    def log_density(self, value: TensorVariable, *parameters: Any) -> TensorVariable:
        mean, units, width, tails, *tree = parameters[_COUNT:]
        departure = (value - mean) / (units * width[:, None])
        normal = pt.arcsinh(departure) / tails[:, None]
        # The units' logarithms sum to 0 over the species, so they are left out.
        log_slope = -pt.log1p(departure**2) / 2 - pt.log(width * tails)[:, None]
        squares = normal**2
        if tree:
            vectors, variances = tree
            squares = (normal.astype(vectors.dtype) @ vectors).astype("float64") ** 2 / variances + pt.log(
                variances
            )
        return (log_slope - squares / 2 - LOG_ROOT_2PI).sum()

    def random(self, *parameters: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        mean, units, width, tails, *tree = parameters[_COUNT:]
        normal = rng.standard_normal(mean.shape)
        if tree:
            vectors, variances = tree
            normal = (np.sqrt(variances) * normal) @ vectors.T
        return mean + units * width[:, None] * np.sinh(tails[:, None] * normal)


_independent = _Coefficients(_CENTRING, f"{_COORDINATES},(q,s),(s),(q),(q)->(q,s)", ())
_related = _Coefficients(_CENTRING, f"{_COORDINATES},(q,s),(s),(q),(q),(s,s),(s)->(q,s)", ())


def coefficients(
    mean: TensorVariable,
    units: TensorVariable,
    community_mean: TensorVariable,
    spread: TensorVariable,
    shift: TensorVariable,
    stretch: TensorVariable,
    correlation: np.ndarray | None,
    priors: Priors,
    pilot: Pilot,
) -> TensorVariable:
    """The coefficients (term, species) about their `mean`, with any tree's `correlation` between species.

    `community_mean`, `shift` and `stretch` only set the sampler's coordinates.
    """
    tails = np.maximum(np.where(np.arange(len(pilot.mean)) > 0, priors.slope_tails, 0), _NORMAL)
    factor = np.sqrt(2 / np.expm1(2 * tails**2))
    prior = (mean, units, spread * data("width_of_spread", factor), data("tails", tails))
    information = (shift, stretch, data("coupling", pilot.coupling), data("linear", pilot.linear))
    # Most species lie in the core of a heavy-tailed prior, which is narrower than its spread.
    spread = spread * data("core_of_spread", np.sqrt(factor * tails))
    if correlation is None:
        return _independent("coefficients", mean, spread, *information, *prior, dims=("term", "species"))

    values, vectors = np.linalg.eigh(correlation)
    shape = data("signal_alpha", priors.signal_alpha), data("signal_beta", priors.signal_beta)
    signal = variables.starting_at(0.0, pm.Beta(SIGNAL, *shape))
    variances = signal * data("tree_eigenvalues", np.maximum(values, 0)) + (1 - signal)

    # Relatives are few independent witnesses, so the community mean wanders while the coefficients stay put.
    # Coordinates that followed it all the way would hold it back where species are rare.
    per_witness = 1 / (data("tree_shares", vectors.sum(0) ** 2 / len(values)) / variances).sum()
    exposure = spread**2 * data("term_information", np.median(pilot.coupling.diagonal(), axis=0))
    followed = (1 + exposure) / (1 + per_witness * exposure)
    wandered = community_mean - data("pilot_mean", pilot.mean) * stretch.mean()
    centre = mean - ((1 - followed) * wandered)[:, None]
    # At the geometric mean of the spreads, the signal leaves the volume of the coordinates alone.
    width = spread * pt.exp(pt.log(variances).mean() / 2)

    # Reading the eigenvectors is most of the cost, so they have single precision, as the likelihood does.
    tree = (data("tree_eigenvectors", vectors.astype(np.float32)), variances)
    return _related("coefficients", centre, width, *information, *prior, *tree, dims=("term", "species"))
