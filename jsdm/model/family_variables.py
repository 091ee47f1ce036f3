"""The PyMC variables of a family's own parameters, each in coordinates that are quick to sample."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from jsdm.families.pooled import Pooled
from jsdm.model import variables
from jsdm.model.rough_fit import RoughFit
from jsdm.ops import Reparameterisation

_normal = variables.Centred(
    Reparameterisation("jsdm.model.centring.coefficients", (2, 0, 0, 2), 5),
    "(q,s),(q),(q,s),(s),(q,q,s),(q,s)->(q,s)",
    (4, 5),
)
_NUDGE = 1e-3


class FamilyVariables:
    """What `Family.build` adds its variables with.

    Attributes
    ----------
    rough : RoughFit
    stretch, log_stretch : tensor (species)
        Roughly, each species' latent standard deviation about its covariates, which `rough` takes as 1.
    """

    def __init__(
        self,
        rough: RoughFit,
        mimicked: TensorVariable,
        stretch: TensorVariable,
        add_coefficients: Callable[[TensorVariable, TensorVariable, list], TensorVariable],
    ) -> None:
        self.rough, self.stretch, self.log_stretch = rough, stretch, pt.log(stretch)
        self._mimicked, self._add_coefficients = mimicked, add_coefficients
        self._followed: list[TensorVariable] = []

    @cached_property
    def coefficients(self) -> TensorVariable:
        """The species' (term, species). They are added when first read, and follow no later move."""
        return self._add_coefficients(self._mimicked, self.stretch, self._followed)

    def data(self, name: str, values: Any) -> TensorVariable:
        """Fixed numbers. Unlike constants, they stay out of compiled code, which then serves any survey."""
        return variables.data(name, values)

    def follow(self, move: TensorVariable) -> None:
        """Have the intercepts' coordinates follow this move (species)."""
        self._followed.append(move)

    def pooled(self, parameter: Pooled, shift: Any = 0.0, *, followed: bool = True) -> TensorVariable:
        """The parameter (part, species), on the scale on which it is normal.

        The records are taken to speak of it plus `shift`. If `followed`, intercepts follow it in a straight
        line.
        """
        name, dim, (centre, centre_sd, spread) = parameter.variable, parameter.dim, parameter.hyperparameters
        estimate, information = self.rough.estimate[parameter.name], self.rough.information[parameter.name]
        pm.modelcontext(None).add_coord(dim, parameter.parts)
        mean = pm.Normal(
            f"{name}_mean",
            self.data(f"{name}_centre", centre),
            self.data(f"{name}_centre_sd", centre_sd),
            dims=dim,
        )
        prior = self.data(f"{name}_spread_log_median", np.log(spread))
        sd = pm.LogNormal(
            f"{name}_spread", prior, self.data(f"{name}_spread_log_sd", parameter.spread_log_sd), dims=dim
        )
        variables.starting_at(estimate.mean(1), mean)
        variables.starting_at(np.log(spread), sd)
        zeros = self.data(f"{name}_zeros", np.zeros_like(estimate))
        value = self._normal(
            name, mean[:, None] + zeros, sd, shift + zeros, estimate, information, (dim, "species")
        )
        if followed:
            away = value + shift - self.data(f"{name}_estimate", estimate)
            moves = self.data(f"{name}_slopes", self.rough.slopes[parameter.name]) * away
            self.follow(self.stretch * moves.sum(0))
        return value

    def pooled_given_occupancy(self, parameter: Pooled) -> TensorVariable:
        """As `pooled`, for a family that misses species, whose parameters follow the coefficients instead.

        The records fix a faint species' occupancy times its chance of detection. The other way about, the
        intercept would have nothing to follow once occupancy neared 1.
        """
        rough, covariance = self.rough.coefficients, self.rough.term_covariance
        at_rough = _log_occupancy(rough, 1, covariance, np)
        raised = rough + _NUDGE * (np.arange(len(rough)) == 0)[:, None]
        rate = np.maximum((_log_occupancy(raised, 1, covariance, np) - at_rough) / _NUDGE, _NUDGE)
        now = _log_occupancy(
            self.coefficients + self._mimicked, self.stretch, self.data("term_covariance", covariance), pt
        )
        slopes = self.data(f"{parameter.variable}_slopes", self.rough.slopes[parameter.name] / rate)
        return self.pooled(parameter, slopes * (self.data("log_occupancy", at_rough) - now), followed=False)

    def dim(self, name: str, length: int) -> None:
        """Add a dimension."""
        pm.modelcontext(None).add_coord(name, range(length))

    def shared(self, name: str, median: float, information: np.ndarray, dim: str) -> TensorVariable:
        """Normal values (1, dim) about 0, with a log-normal scale, and this `information` in the records."""
        self.dim(f"{name}_part", 1)
        blank = np.zeros((1, len(information)))
        sd, zeros = variables.scale(f"{name}_scale", median)[None], self.data(f"{name}_zeros", blank)
        return self._normal(name, zeros, sd, zeros, blank, information[None], (f"{name}_part", dim))

    def _normal(
        self,
        name: str,
        mean: TensorVariable,
        sd: TensorVariable,
        shift: TensorVariable,
        estimate: np.ndarray,
        information: np.ndarray,
        dims: tuple[str, str],
    ) -> TensorVariable:
        """A normal matrix with an `sd` for each row, centred as far as the `information` on it warrants."""
        coupling = self.data(f"{name}_coupling", np.eye(len(estimate))[..., None] * information)
        linear, ones = self.data(f"{name}_linear", information * estimate), np.ones(estimate.shape[1])
        return _normal(name, mean, sd, shift, self.data(f"{name}_ones", ones), coupling, linear, dims=dims)


def _log_occupancy(coefficients: Any, sd: Any, term_covariance: Any, xp: Any) -> Any:
    """Roughly, the log of the share of sites that hold each species, in NumPy or PyTensor."""
    h = coefficients[0] / xp.sqrt(sd**2 + (coefficients * (term_covariance @ coefficients)).sum(0))
    logit = h * (1.6 + 0.07 * h * h)  # of Φ(h), after Page (1977)
    return -(pt.softplus(-logit) if xp is pt else np.logaddexp(0, -logit))
