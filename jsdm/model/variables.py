"""The model's large random variables.

Each is an ordinary PyMC variable with its plain prior, so that predictive sampling works. The coordinates
that make it quick to sample are its transform, which leaves the posterior as it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transform_value import TransformedValue
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from jsdm.families.base import Family, Recorded
from jsdm.model.priors import SCALE_LOG_SD
from jsdm.model.sections import in_sections
from jsdm.ops import Reparameterisation


def data(name: str, values: Any) -> TensorVariable:
    """As `pm.Data`, which keeps values and sizes out of compiled code, but with small integers left small."""
    values = np.asarray(values, dtype=None if isinstance(values, np.ndarray) else float, order="C")
    variable = pytensor.shared(values, name)
    pm.modelcontext(None).register_data_var(variable)
    return variable


def starting_at(value: Any, variable: TensorVariable) -> TensorVariable:
    """Have jsdm's chains start near `value`, which is in the coordinates of the variable's transform."""
    variable.tag.start = value
    return variable


class _Amplified(Transform):
    """The log of a scale times its last parameter."""

    name = "amplitude"

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(value * inputs[-1])

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.exp(value) / inputs[-1]

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value - pt.log(inputs[-1])


def scale(
    name: str, median: Any, gain: Any = 1.0, log_sd: float = SCALE_LOG_SD, dims: str | None = None
) -> TensorVariable:
    """A log-normal scale, or one for each of `dims`, sampled as its product with `gain`."""
    variable = pm.CustomDist(
        name,
        data(f"{name}_log_median", np.log(median)),
        data(f"{name}_log_sd", log_sd),
        pt.as_tensor(gain, dtype=float),
        logp=lambda value, mean, sd, _: pm.logp(pm.LogNormal.dist(mean, sd), value),
        random=lambda mean, sd, _, rng, size: rng.lognormal(mean, sd, size),
        support_point=lambda _, size, mean, sd, gain: pt.exp(mean),
        default_transform=_Amplified(),
        dims=dims,
    )
    return starting_at(np.log(median), variable)


@dataclass(frozen=True)
class Centred(Transform):
    """A kind of variable whose value, prior density and Jacobian come from one compiled function."""

    op: Reparameterisation
    signature: str
    information: tuple[int, ...]
    """Which parameters carry the data's information. With those at zero, the map draws from the prior."""

    name = "raw"
    ndim_supp = 2

    def __call__(self, name: str, *parameters: Any, dims: tuple[str, str]) -> TensorVariable:
        """A new variable in the current model."""
        return pm.CustomDist(
            name,
            *parameters,
            logp=self.log_density,
            random=self.random,
            signature=self.signature,
            default_transform=self,
            dims=dims,
        )

    # PyMC passes a variable's generator and size before its parameters.
    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.op(value, *inputs[2:], np.True_)[0]

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.op(value, *inputs[2:], np.False_)[0]

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self.op(value, *inputs[2:], np.False_)[2]

    def log_density(self, value: TensorVariable, *parameters: Any) -> TensorVariable:
        if value.owner and isinstance(value.owner.op, TransformedValue):
            # The same call as the transform's, so PyTensor merges the two.
            return self.op(value.owner.inputs[1], *parameters, np.False_)[1]
        return self.op(value, *parameters, np.True_)[1]

    def random(self, *parameters: np.ndarray, rng: np.random.Generator, size: Any) -> np.ndarray:
        blank = [np.array(x * (at not in self.information), order="C") for at, x in enumerate(parameters)]
        raw = rng.standard_normal((len(blank[0]), blank[self.information[0]].shape[-1]))
        return self.op.function(raw, *blank, False)[0]


loadings = Centred(
    Reparameterisation("jsdm.model.centring.loadings", (2, 0, 0, 2), 4), "(k),(k),(s),(s)->(k,s)", (3,)
)
"""Normal loadings (factor, species), from sd, weight, multiple and information."""

field = Centred(
    Reparameterisation("jsdm.model.field.field", (2, 0, 0, 1), 3), "(k),(k),(n),(b,w,t,l),(n,m)->(k,n)", (2,)
)
"""Nearest-neighbour fields (factor, place), from position, weight, information, blocks and neighbours."""


def occurrences(
    family: Family, recorded: Recorded, fixed: Any, factors: Any, responses: Any, sd: Any
) -> TensorVariable:
    """The observed records, at latent means `[fixed; factors].T @ responses`."""

    def moments(fixed: Any, factors: Any, responses: Any, sd: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.r_[fixed, factors].T @ responses, sd

    latent = (fixed, factors, responses, sd)
    return observed(family, recorded, family.total_log_likelihood, moments, "(f,n),(k,n),(c,s),(s)", *latent)


def observed(
    family: Family, recorded: Recorded, logp: Callable, moments: Callable, signature: str, *latent: Any
) -> TensorVariable:
    """The records, where `moments` turns the `latent` arguments into means and the noise's sd."""
    encoded, rows = recorded.encoded, "n" if recorded.dims[0] == "site" else "v"
    signature = ",".join(filter(None, [signature, recorded.signature]))
    if family.kernel and rows == "n":
        logp = in_sections(logp, f"(n,s),{signature}", *encoded.shape)

    def draw(*arguments: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        mean, sd = moments(*arguments[: len(latent)])
        values = mean + sd * rng.standard_normal(mean.shape)
        return family.draw(values, rng, *arguments[len(latent) :]).astype(encoded.dtype)

    return pm.CustomDist(
        "occurrences",
        *latent,
        *recorded.parameters,
        logp=logp,
        random=draw,
        signature=f"{signature}->({rows},s)",
        dtype=encoded.dtype.name,
        observed=data("records", encoded),
        dims=recorded.dims,
    )


def stack(parts: list[Any], width: TensorVariable) -> TensorVariable:
    """Matrices, one above another. There may be none."""
    return pt.concatenate(parts) if parts else pt.zeros((0, width))
