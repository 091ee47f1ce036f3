"""What every family provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from jsdm.errors import InputError
from jsdm.families import conditioning
from jsdm.families.pooled import Pooled
from jsdm.numerics.normal import normal_cdf
from jsdm.survey import Survey

if TYPE_CHECKING:
    from jsdm.model.family_variables import FamilyVariables

type Values = Mapping[str, np.ndarray]
"""Draws of a family's parameters, (part, species, draw) by name."""

FAMILIES: dict[str, type["Family"]] = {}
"""Every family by its class's name, as a saved fit gives it."""


class Residuals(NamedTuple):
    """The derivatives of each record's log-likelihood in its latent mean. Both are 0 where unsurveyed."""

    score: np.ndarray
    """The first derivative, which is the generalised residual."""
    information: np.ndarray
    """Minus the second derivative."""


class Recorded(NamedTuple):
    """The records in the PyMC model, and what their likelihood takes beside the latent values."""

    encoded: np.ndarray
    parameters: list[Any]
    signature: str
    """The parameters' axes, as in "(s),(n)": n is the sites, s the species and v the visits."""
    dims: tuple[str, str] = ("site", "species")


@dataclass(frozen=True)
class Family(ABC):
    """How a species' latent value z at a site becomes what was recorded there.

    In every family a species is present where z > 0, so odds ratios, predictions, richness and maps need
    nothing from it. To add one, subclass this as a frozen dataclass whose fields suit JSON, and write
    `records`, `log_likelihood` and `simulate`. The other methods follow from those, and can be replaced by
    faster ones. Define the class before you load a fit that used it.

    If it lists `parameters`, each of their parts follows the other arguments of its methods, as an array that
    broadcasts with them.

    Examples
    --------
    >>> model = jsdm.Model(survey, "~ slope", family="presence")
    >>> isinstance(model.specification.family, jsdm.Family)
    True
    """

    kernel: ClassVar[str | None] = None
    """The module of its compiled `log_likelihood` and `cell_log_likelihood`, if it has them."""
    smooth: ClassVar[int] = 0
    """For how many of the parameters that `build` gives, from the first, those return gradients."""
    unseen: ClassVar[bool] = False
    """Whether a species may be present where its record is 0."""
    remedy: ClassVar[str] = (
        "Amounts that the model misses can bend its odds ratios too. Give those species 'presence' in a "
        "dict of families, and compare the two fits by loo(fit, presence=True)."
    )
    """What `check` advises if it finds fault with more than presences."""

    def __init_subclass__(cls) -> None:
        FAMILIES[cls.__name__] = cls

    @property
    def name(self) -> str:
        """What a printed model calls it."""
        return type(self).__name__.lower()

    @property
    def parameters(self) -> tuple[Pooled, ...]:
        """What each species has of its own, beside its latent values."""
        return ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of a grid that `parameters_at` reads, if the grid has them."""
        return ()

    def with_defaults(self, survey: Survey) -> Self:
        """Check it against the survey, and fill in the settings that were left to default."""
        return self

    def restored(self, survey: Survey) -> Self:
        """Make ready one that was read from a saved fit of this survey."""
        return self

    def describe(self) -> list[str]:
        """Its settings and priors, a line each."""
        return [each.describe() for each in self.parameters]

    def method(self) -> str:
        """A sentence or two for a paper's methods."""
        return f"Records followed from those values by the family '{self.name}' [describe it]."

    @abstractmethod
    def records(self, survey: Survey) -> np.ndarray:
        """What it models (site, species): 0 for an absence, more for a presence, and NaN where unsurveyed."""

    def log_likelihood(self, records: Any, mean: Any, sd: Any, *parameters: Any) -> Any:
        """Each record's log probability if z ~ Normal(mean, sd), as a PyTensor expression.

        The arguments broadcast, and no record is NaN. PyTensor finds the gradient.
        """
        raise InputError(f"The family {self.name!r} has no log_likelihood.")

    @abstractmethod
    def simulate(self, latent: np.ndarray, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        """The records that latent values of any shape give."""

    def expected(self, mean: np.ndarray, sd: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        """The mean record (species, row, draw) if z ~ Normal(mean, sd). Only `abundance` needs it."""
        raise InputError(
            f"A fit of {self.name} has no amounts. Fit with family='counts', 'classes' or 'amounts', or use "
            "jsdm.predict for the probability of presence."
        )

    # The PyMC model.

    def encode(self, records: np.ndarray) -> np.ndarray:
        """The records as the PyMC model holds them, with -1 where unsurveyed."""
        return np.where(np.isnan(records), -1.0, records)

    def build(self, survey: Survey, add: "FamilyVariables") -> Recorded:
        """Add its variables to the PyMC model."""
        values = [(each, each.value(add.pooled(each))) for each in self.parameters]
        parts = [value[at] for each, value in values for at in range(len(each.parts))]
        return Recorded(self.encode(self.records(survey)), parts, ",".join(["(s)"] * len(parts)))

    def total_log_likelihood(
        self, encoded: Any, fixed: Any, factors: Any, responses: Any, sd: Any, *parameters: Any
    ) -> Any:
        """The whole survey's, at means `[fixed; factors].T @ responses`, as a PyTensor expression.

        `fixed` and `factors` are (column, site), `responses` is (column, species) and `sd` (species).
        """
        import pytensor.tensor as pt

        if self.kernel:
            return self._fused("log_likelihood", [fixed, factors, responses, sd], 1, encoded, parameters)
        return self.cell_log_likelihood(
            encoded, pt.concatenate([fixed, factors]).T @ responses, sd, *parameters
        )

    def cell_log_likelihood(self, encoded: Any, mean: Any, sd: Any, *parameters: Any) -> Any:
        """The same, from each cell's own `mean` and `sd`, which are float32 (site, species)."""
        import pytensor.tensor as pt

        if self.kernel:
            return self._fused("cell_log_likelihood", [mean, sd], 0, encoded, parameters)
        each = self.log_likelihood(pt.maximum(encoded, 0), mean, sd, *parameters)
        return pt.where(encoded < 0, 0, each).sum()

    def _fused(self, function: str, latent: list[Any], first: int, encoded: Any, parameters: tuple) -> Any:
        from jsdm.ops import FusedLikelihood

        smooth = (*range(first, len(latent)), *(len(latent) + 1 + at for at in range(self.smooth)))
        return FusedLikelihood(f"{self.kernel}.{function}", smooth)(*latent, encoded, *parameters)[0]

    def draw(self, latent: np.ndarray, rng: np.random.Generator, *parameters: np.ndarray) -> np.ndarray:
        """`simulate` for the PyMC model, from the parameters that `build` gave."""
        return self.simulate(latent, rng, *parameters)

    # Its parameters after sampling.

    def species_with(self, parameter: Pooled, species: pd.Index) -> pd.Index:
        """Those whose records depend on the parameter."""
        return species

    def identified(self, draws: xr.Dataset) -> xr.Dataset:
        """From the draws of the model's variables, its parameters with their community means and spreads."""
        found, species = xr.Dataset(), draws.get_index("species")
        for each in self.parameters:
            own, names = each.value(draws[each.variable]), self.species_with(each, species)
            if len(names) < len(species):
                own = own.sel(species=names).rename(species=f"{each.name.partition('_')[0]}_species")
            mean, spread = (draws[f"{each.variable}_{part}"] for part in ("mean", "spread"))
            found[each.name], found[f"{each.name}_spread"] = own.transpose(..., each.dim), spread
            found[f"{each.name}_{'median' if each.positive else 'mean'}"] = each.value(mean)
            found = found if each.part else found.squeeze(each.dim, drop=True)
        return found

    def values(self, draws: xr.Dataset) -> Values:
        """From the draws of the model's variables, what the next three methods take."""
        found = {}
        for each in self.parameters:
            own = np.array(draws[each.variable].transpose(each.dim, "species", "chain", "draw"), float)
            found[each.name] = each.value(own.reshape(*own.shape[:2], -1))
        return found

    def parameters_at(self, values: Values, species: pd.Index, table: pd.DataFrame) -> list[np.ndarray]:
        """What its methods take at a table's rows: arrays that broadcast against (species, row, draw)."""
        return [part[:, None] for each in self.parameters for part in values[each.name]]

    def parameters_of(self, values: Values, survey: Survey, *, jointly: bool = False) -> list[np.ndarray]:
        """The same for all a survey's records: each alone, or `jointly` with the others of its site."""
        return self.parameters_at(values, survey.occurrences.columns, survey.sites)

    def parameters_as_fitted(
        self, values: Values, draws: xr.Dataset, survey: Survey, sites: slice
    ) -> list[np.ndarray]:
        """The same for a run of the fitted sites, given whatever else of them the `draws` hold."""
        return self.parameters_of(values, survey.some_sites(sites)) if values else []

    def resurvey(
        self, latent: np.ndarray, rng: np.random.Generator, values: Values, survey: Survey
    ) -> np.ndarray:
        """The `records` (site, species) that the survey's own methods would give, under one draw."""
        return self.simulate(latent, rng, *(each[..., 0].T for each in self.parameters_of(values, survey)))

    # Numbers.

    def own_terms(self, survey: Survey) -> np.ndarray:
        """(site, any): what moves all species' records alike, and must not be taken for a factor."""
        return np.empty((len(survey.sites), 0))

    def starting_values(self, records: np.ndarray) -> np.ndarray:
        """A rough latent mean for each species, from the share of sites that have it."""
        return ndtri(((records > 0).sum(0) + 0.5) / ((~np.isnan(records)).sum(0) + 1))

    def log_probabilities(
        self, records: np.ndarray, standardised: np.ndarray, sd: np.ndarray, *parameters: np.ndarray
    ) -> np.ndarray:
        """`log_likelihood` of three-dimensional arrays that broadcast, at means `standardised * sd`."""
        arrays = np.broadcast_arrays(records, standardised * sd, sd, *parameters)
        return _log_likelihood(self, len(arrays))(*map(np.array, arrays))

    def chance_recorded(
        self, standardised: np.ndarray, sd: np.ndarray, *parameters: np.ndarray
    ) -> np.ndarray:
        """The chance of any record but 0: that of presence, unless effort or detection comes between."""
        return normal_cdf(standardised)

    def residuals(
        self, records: np.ndarray, mean: np.ndarray, sd: np.ndarray | float = 1.0, *parameters: np.ndarray
    ) -> Residuals:
        """The score and information of each record, if z ~ Normal(mean, sd). All are (site, species)."""
        arrays = np.broadcast_arrays(np.nan_to_num(records), mean, sd, *parameters)
        found = _derivatives(self, len(arrays))(*map(np.array, arrays))
        return Residuals(*(np.where(np.isnan(records), 0.0, each) for each in found))

    def condition(
        self,
        mean: np.ndarray,
        loadings: np.ndarray,
        variances: np.ndarray,
        records: np.ndarray,
        targets: np.ndarray,
        sd: np.ndarray,
        *parameters: np.ndarray,
    ) -> np.ndarray:
        """The chance (row, target, draw) that each target species is present, given the others' records.

        `mean` is (row, species, draw) and `loadings` (species, factor, draw), both over each species' own
        `sd`, which broadcasts against `mean` as the parameters do. The factors have `variances` (row, factor,
        draw). `records` (row, species) are NaN where unknown, and infinite for a presence with no amount.
        Unless a family replaces this, only a record's presence or absence is used.
        """
        return conditioning.condition(mean, loadings, variances, conditioning.signs(records), targets)

    def joint_log_likelihood(
        self,
        mean: np.ndarray,
        loadings: np.ndarray,
        variances: np.ndarray,
        records: np.ndarray,
        sd: np.ndarray,
        *parameters: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log probability of one site's records, with the factors integrated out.

        The first four are one row of those of `condition`, and the own `sd` and the parameters broadcast
        against `mean`. Returns that of all the records (draw), and of each given the others (species, draw).
        Only `loo` and `cross_validate` need it.
        """
        raise InputError(f"The family {self.name!r} has no joint_log_likelihood, so sites cannot be scored.")

    def presences(self, records: np.ndarray) -> np.ndarray:
        """Records that say only whether each species was found, as `joint_log_likelihood` takes them."""
        raise InputError(f"The family {self.name!r} cannot score presences alone.")


@cache
def _log_likelihood(family: Family, count: int) -> Callable:
    import pytensor
    import pytensor.tensor as pt

    inputs = [pt.tensor3() for _ in range(count)]
    return pytensor.function(inputs, family.log_likelihood(*inputs), on_unused_input="ignore")


@cache
def _derivatives(family: Family, count: int) -> Callable:
    import pytensor
    import pytensor.tensor as pt

    inputs = [pt.matrix() for _ in range(count)]
    score = pytensor.grad(family.log_likelihood(*inputs).sum(), inputs[1])
    return pytensor.function(
        inputs, [score, -pytensor.grad(score.sum(), inputs[1])], on_unused_input="ignore"
    )
