"""A fitted model."""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from os import PathLike
from typing import Self

import numpy as np
import xarray as xr

from jsdm.errors import InputError, require_count
from jsdm.model.priors import SIGNAL
from jsdm.model.specification import Specification
from jsdm.posterior import hmsc_levels, storage  # noqa: F401  # A saved fit may name Hmsc's levels.
from jsdm.posterior.community import Community
from jsdm.posterior.draw_arrays import belongs_on_disk
from jsdm.posterior.overview import Overview
from jsdm.posterior.weak_pair_posterior import draw_weak_pairs
from jsdm.survey import Survey

_WEAK_PAIRS = "weak_pairs"


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The posterior of a model, with all that prediction needs. Print it for a summary.

    `Model.fit`, `jsdm.load` and `jsdm.from_hmsc` make one.

    Attributes
    ----------
    specification : Specification
        The model that was fitted, with its defaults filled in.
    idata : xarray.DataTree
        For ArviZ. `posterior` holds what the data identify: `beta` (chain, draw, species, term) and its
        community mean `beta_mean` in the covariates' own units, `beta_spread` between species on the
        standardised terms, and each effect's scale and sorted ranges. Traits add `beta_trait` (chain, draw,
        trait, term), the change in `beta` for one unit of a trait, and a tree adds `phylogenetic_signal`.
        With `Priors.marginal`, the community's values are for a species of typical latent variance.
        A family adds its own, such as `count_power` (chain, draw, species).
        `variables` holds the PyMC model's own, whose factors and loadings rotate and swap between chains.
        `weak_pairs` holds each draw's weak pairs, which are drawn after those.
        Factors at many sites are kept in a temporary file, and read as they are needed.

    Examples
    --------
    >>> fit.thin(10).idata.posterior.sizes["draw"]
    10
    """

    specification: Specification
    idata: xr.DataTree

    @classmethod
    def from_draws(cls, specification: Specification, draws: xr.Dataset, **groups: xr.Dataset) -> Self:
        """A fit from draws of the PyMC model's variables, as in the `posterior` of `pm.sample`.

        Parameters
        ----------
        specification : Specification
            A model's `specification`.
        draws : xarray.Dataset
            Over `chain` and `draw`.
        **groups : xarray.Dataset
            Others for `idata`, such as `sample_stats`.

        Returns
        -------
        Fit
        """
        for effect in specification.effects:
            draws = effect.completed(draws)
        to_user_units, dims = specification.design.to_user_units, ("chain", "draw", "species", "term")
        identified = xr.Dataset(
            {
                "beta": (dims, draws["coefficients"].transpose(*dims).to_numpy() @ to_user_units.T),
                "beta_mean": draws["community_mean"].copy(
                    data=draws["community_mean"].data @ to_user_units.T
                ),
            },
            coords={dim: draws[dim] for dim in dims},
        )
        if "spread" in draws:  # Hmsc has none
            identified["beta_spread"] = draws["spread"]
        if traits := specification.traits:
            effects = draws["trait_effects"].transpose("chain", "draw", "trait", "term")
            in_user_units = traits.to_user_units[1:, 1:] @ effects.to_numpy() @ to_user_units.T
            identified["beta_trait"] = effects.copy(data=in_user_units)
        if specification.phylogeny:
            identified[SIGNAL] = draws[SIGNAL]
        identified.update(specification.family.identified(draws))
        if association := specification.association:
            identified.update(association.identified(specification.effects, draws))
        posterior = xr.merge([identified, *(effect.identified(draws) for effect in specification.effects)])
        observed = xr.Dataset({"occurrences": specification.survey.occurrences.astype(np.float32)})
        tree = {"posterior": posterior.astype(float), "variables": draws, "observed_data": observed, **groups}
        idata = xr.DataTree.from_dict(tree)
        idata.attrs["versions"] = _versions()  # for `methods`, which may be written after an upgrade
        return cls(specification, idata)

    @property
    def survey(self) -> Survey:
        """The survey that was fitted."""
        return self.specification.survey

    @property
    def draws(self) -> xr.Dataset:
        """The draws of the PyMC model's variables."""
        return self.idata["variables"].to_dataset()

    @property
    def community(self) -> Community:
        """The latent community, which is all that results read of a fit."""
        model, draws = self.specification, self.draws
        if _WEAK_PAIRS in self.idata:
            draws = draws.assign(self.idata[_WEAK_PAIRS].to_dataset().data_vars.variables)
        return Community(
            model.survey,
            model.design,
            model.effects,
            model.arrays,
            draws,
            model.family,
            association=model.association,
        )

    @property
    def cut_short(self) -> bool:
        """Whether sampling was interrupted."""
        return bool(self.idata.attrs.get("cut_short", 0))

    @property
    def made_by_hmsc(self) -> bool:
        """Whether the draws are Hmsc's, under its priors, so that jsdm cannot make more."""
        return "hmsc" in self.idata.attrs

    def pymc_trace(self) -> xr.DataTree:
        """The trace for `pm.sample_posterior_predictive` on `Model.to_pymc()`.

        Do not pass `idata` there: PyMC would draw the factors that its `posterior` lacks from their prior.

        Returns
        -------
        xarray.DataTree

        Raises
        ------
        InputError
            If Hmsc made the fit.
        """
        from pymc.backends.arviz import find_constants

        from jsdm.model.graph import build

        require_own_model(self, "A PyMC trace")
        # Without the model's data, PyMC cannot tell that they are those of the fit, and warns.
        constants = {
            name: ([f"{name}_dim_{axis}" for axis in range(values.ndim)], values)
            for name, values in find_constants(build(self.specification)).items()
        }
        groups = {"posterior": self.draws.astype(float), "constant_data": xr.Dataset(constants)}
        return xr.DataTree.from_dict(groups)

    def thin(self, draws: int) -> Self:
        """The fit with at most `draws` evenly spaced draws in each chain, for quicker maps.

        Parameters
        ----------
        draws : int

        Returns
        -------
        Fit

        Raises
        ------
        InputError
            If `draws` is not a whole number of at least 1.
        """
        require_count("draws", draws)
        total = self.draws.sizes["draw"]
        kept = np.linspace(0, total - 1, min(draws, total)).round().astype(int)
        idata = self.idata.isel(draw=kept, missing_dims="ignore")
        variables = idata["variables"].to_dataset()
        small = [name for name, each in variables.items() if not belongs_on_disk(each.dims, each.nbytes)]
        idata["variables"] = variables.assign(variables[small].compute())
        if "sample_stats" in idata:
            idata["sample_stats"] = _thinned_statistics(self.idata["sample_stats"].to_dataset(), kept)
        return replace(self, idata=idata)

    def save(self, path: str | PathLike) -> None:
        """Write one NetCDF file for `jsdm.load`, ArviZ or xarray. An old file stays until it is whole.

        Parameters
        ----------
        path : path

        Raises
        ------
        OSError
            If the file cannot be written.
        """
        storage.write(path, self.specification, self.idata)

    def __repr__(self) -> str:
        return Overview.of(self).text()

    def _repr_html_(self) -> str:
        return Overview.of(self).html()


@cache
def _versions() -> str:
    return json.dumps({name: version(name) for name in ("jsdm", "pymc")})


def with_weak_pairs(fit: Fit) -> Fit:
    """The fit, with weak pairs in its draws if its model has them."""
    if fit.survey.occurrences.shape[1] < 2 or not any(x.has_weak_pairs for x in fit.specification.effects):
        return fit
    idata = fit.idata.copy()
    idata[_WEAK_PAIRS] = draw_weak_pairs(fit.community)
    return replace(fit, idata=idata)


def require_fit(fit: object) -> None:
    """Refuse all but a `Fit`."""
    if not isinstance(fit, Fit):
        raise InputError(f"Expected the Fit that Model.fit() returns, not a {type(fit).__name__}.")


def require_own_model(fit: Fit, purpose: str) -> None:
    """Refuse a fit whose model jsdm cannot sample."""
    if fit.made_by_hmsc:
        raise InputError(
            f"{purpose} needs a model of jsdm's own, and Hmsc made this fit. To make one, start from "
            f"jsdm.Model(fit.survey, {fit.specification.design.formula!r})."
        )


def require_refittable(fit: Fit, purpose: str) -> None:
    """Refuse a fit whose model jsdm cannot make again for other sites."""
    require_own_model(fit, purpose)
    if fit.idata.attrs.get("from_trace"):
        raise InputError(
            f"{purpose} fits the model again, and would lack any edits to the PyMC model behind this fit. "
            "To score the model without them, pass the Model itself to cross_validate."
        )


def _thinned_statistics(statistics: xr.Dataset, kept: np.ndarray) -> xr.Dataset:
    """The sampler's statistics of the `kept` draws, which take over the divergences of those between them."""
    thinned, starts = statistics.isel(draw=kept), np.r_[0, kept[:-1] + 1]
    if "diverging" not in statistics:
        return thinned
    each = statistics["diverging"].astype(int)
    for name, single in {"divergences": each, "transitions": xr.ones_like(each)}.items():
        counts = statistics.get(name, single).transpose("chain", "draw").to_numpy()
        thinned[name] = ("chain", "draw"), np.add.reduceat(counts, starts, axis=1)
    return thinned.assign(diverging=thinned["divergences"] > 0)


def load(path: str | PathLike) -> Fit:
    """Open a saved fit or a checkpoint. No code from the file is run, and nothing is compiled.

    Parameters
    ----------
    path : path

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the file is missing or damaged, is not a saved fit, has no draws yet, or needs a newer jsdm; or if
        its draws are too large for memory and no temporary folder has room for them.

    Examples
    --------
    >>> fit.save("fit.nc")
    >>> jsdm.load("fit.nc").draws.equals(fit.draws)
    True
    """
    fit = Fit(*storage.read(path))
    if not fit.draws.sizes["draw"]:
        raise InputError(f"{str(path)!r} is a checkpoint with no draws yet. Repeat the fit to go on from it.")
    # A run draws its weak pairs as it ends, so its checkpoints have none.
    return with_weak_pairs(fit) if fit.cut_short and _WEAK_PAIRS not in fit.idata else fit
