"""The groups that ArviZ's comparisons, predictive plots and prior checks read."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from jsdm.cores import count_cores, on_one_thread
from jsdm.errors import InputError, require_count, warn
from jsdm.memory import require_memory
from jsdm.model.graph import build
from jsdm.posterior.batches import in_batches
from jsdm.posterior.community import Given
from jsdm.posterior.fit import Fit, require_fit, require_own_model
from jsdm.posterior.storage import DOUBTFUL_PAIRS
from jsdm.progress import ticking
from jsdm.sampling.diagnosis import warned
from jsdm.sampling.flat import named_variables
from jsdm.seeds import Seed, generator
from jsdm.validation.leave_one_out import site_log_likelihoods, thinned_to_score
from jsdm.validation.replicates import Replicator, prior_fit

_PRIOR_DRAWS = 400
_REPLICATES, _FEWEST_REPLICATES = 200, 20
_CELLS = 2**25  # of replicates × surveyed cells, by default. ArviZ's plots copy them in double precision
_LOWER_LEVELS = ("species", "site", "visit")
_LARGEST_COUNT = 2**30


def to_arviz(
    fit: Fit,
    *,
    replicates: int | None = None,
    given: Given = (),
    pymc_model: pm.Model | None = None,
    seed: Seed = None,
    cores: int | None = None,
    progress: bool = True,
) -> xr.DataTree:
    """The fit with all that `arviz.loo`, the predictive plots, `plot_prior_posterior` and `psense` need.

    Parameters
    ----------
    fit : Fit
        A very large one is thinned to 1,000 draws, as by `loo`. It warns if it fails `diagnose`.
    replicates : int, optional
        How many surveys to simulate, from the posterior and from the priors. By default 200, and down to 20
        if the survey has over 170,000 cells.
    given : str or list of str
        The effects that the posterior's replicates keep, as for `simulate`. By default none: a kept field has
        seen the records, which would make a sound model look badly calibrated.
    pymc_model : pymc.Model, optional
        For a fit from `Model.to_fit`, the model that was sampled. Its priors are otherwise unknown.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same result on any number of cores.
    cores : int, optional
        By default all.
    progress : bool
        Whether long work shows a bar.

    Returns
    -------
    xarray.DataTree
        posterior, sample_stats
            As in `fit.idata`.
        log_likelihood
            `community` (chain, draw, site): of each site's records, with its own factors integrated out.
        observed_data, posterior_predictive, prior_predictive
            `occurrences` over the surveyed cells, `richness` over sites, and `occupied_sites` over species.
            Other families add `amounts`: the counts, classes or cover, or the visits with a detection.
        prior
            400 draws of the variables in `posterior`.
        log_prior
            Of the community's means and spreads, the effects' scales and ranges, and their like.

        A fit that Hmsc made has none of the three groups of priors.

    Raises
    ------
    InputError
        If the replicates would not fit in memory, or an effect or family of your own cannot score sites.

    Examples
    --------
    >>> import arviz as az
    >>> tree = jsdm.to_arviz(fit, replicates=20, seed=1)
    >>> int(az.loo(tree).n_data_points)
    300
    """
    require_fit(fit)
    rng, cores, cells = generator(seed), count_cores(cores), fit.survey.occurrences.size
    if replicates is None:
        replicates = int(np.clip(_CELLS // cells, _FEWEST_REPLICATES, _REPLICATES))
    require_count("replicates", replicates, most=100_000)
    kept = tuple(fit.community.given_effects(given, fit.survey.sites.columns))
    graph, cells_of = _sampled_model(fit, pymc_model), _Cells(fit)
    require_memory(
        2 * replicates * cells_of.observed.nbytes, f"{replicates:,} replicates", "Ask for fewer replicates."
    )
    thinned = thinned_to_score(warned(fit))
    groups = {
        name: thinned.idata[name].to_dataset() for name in ("posterior", "sample_stats") if name in fit.idata
    }
    groups["log_likelihood"] = xr.Dataset({"community": site_log_likelihoods(thinned, cores, progress)})
    groups["observed_data"] = cells_of.observed
    groups["posterior_predictive"] = cells_of.replicated(fit, replicates, kept, rng, cores, progress)
    if graph is not None:
        with ticking("Drawing from the priors", show=progress):
            prior = prior_fit(fit.specification, graph, _PRIOR_DRAWS, rng)
        drawn = prior.draws.merge(prior.idata["posterior"].to_dataset(), compat="override")
        groups["prior"] = drawn[[name for name in groups["posterior"] if name in drawn]].astype(float)
        # The priors' effects have seen no records, so a replicate keeps them all.
        effects = tuple(effect.name for effect in fit.specification.effects)
        groups["prior_predictive"] = cells_of.replicated(prior, replicates, effects, rng, cores, progress)
        groups["log_prior"] = _log_prior(graph, thinned.draws)
    _keep_counts_whole([group for group in groups.values() if "amounts" in group])
    return xr.DataTree.from_dict(groups)


def _keep_counts_whole(groups: list[xr.Dataset]) -> None:
    """ArviZ tells counts from measurements by their type. Only the replicates show which the records are."""
    if not any((group["amounts"] % 1).any() for group in groups):
        for group in groups:
            group["amounts"] = group["amounts"].clip(max=_LARGEST_COUNT).astype(np.int32)


def _sampled_model(fit: Fit, stated: pm.Model | None) -> pm.Model | None:
    """The PyMC model behind the draws, if it is known."""
    if stated is not None:
        require_own_model(fit, "pymc_model=")
        if not isinstance(stated, pm.Model) or any(each.name not in fit.draws for each in stated.free_RVs):
            raise InputError("pymc_model= takes the PyMC model whose draws the fit holds.")
        return stated
    if DOUBTFUL_PAIRS in fit.idata.attrs:
        warn("The fit had doubtful pairs, whose prior jsdm no longer has, so it leaves out the priors.")
        return None
    if "sampler" in fit.idata:
        return build(fit.specification)
    if not fit.made_by_hmsc:
        warn("jsdm did not sample this fit, so it leaves out the priors. Give the model as pymc_model=.")
    return None


def _log_prior(graph: pm.Model, draws: xr.Dataset) -> xr.Dataset:
    """Of the top of the hierarchy. Scaling the species' and sites' priors too would change the model."""
    found, random = {}, set(graph.free_RVs)
    for variable, dims in named_variables(graph).items():
        if variable.name.endswith("factors") or any(dim.endswith(_LOWER_LEVELS) for dim in dims):
            continue
        values = draws[variable.name].astype(float)
        density = pm.logp(variable, values.to_numpy(), warn_rvs=False)
        if random.isdisjoint(ancestors([density])):
            each = density.eval(mode="FAST_COMPILE")
            found[variable.name] = values.dims[: each.ndim], each
    return xr.Dataset(found).pipe(lambda own: own.assign_coords({dim: draws[dim] for dim in own.dims}))


class _Cells:
    """A survey's records and their totals, in one dimension each and with no gaps, as ArviZ's plots need."""

    def __init__(self, fit: Fit) -> None:
        table, records = fit.survey.occurrences, fit.specification.family.records(fit.survey)
        surveyed = ~np.isnan(records)
        sites, species = surveyed.any(axis=1), surveyed.any(axis=0)
        self._measures: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
            "occurrences": ("cell", lambda each: (each[surveyed] > 0).view(np.int8)),
            "richness": ("site", lambda each: (each > 0).sum(axis=1, dtype=np.int32)[sites]),
            "occupied_sites": ("species", lambda each: (each > 0).sum(axis=0, dtype=np.int32)[species]),
        }
        self._coords = {"site": table.index[sites], "species": table.columns[species]}
        masks = {"cell": surveyed}
        if not np.array_equal(records, table, equal_nan=True):
            masks["amount"] = measured = np.isfinite(records)  # a presence may lack its amount
            self._measures["amounts"] = "amount", lambda each: each[measured].astype(np.float32)
        for dim, mask in masks.items():
            for labels, at in zip(table.axes, np.nonzero(mask), strict=True):
                self._coords[f"{dim}_{labels.name}"] = dim, labels.to_numpy()[at]
        measures = {name: (dim, measure(records)) for name, (dim, measure) in self._measures.items()}
        self.observed = xr.Dataset(measures, self._coords)

    @on_one_thread
    def replicated(
        self,
        fit: Fit,
        count: int,
        kept: tuple[str, ...],
        rng: np.random.Generator,
        cores: int,
        progress: bool,
    ) -> xr.Dataset:
        """The same of `count` replicates, as one chain."""
        replicator, streams = Replicator(fit, count, [kept], rng), rng.spawn(count)
        found = {name: np.empty((1, count, each.size), each.dtype) for name, each in self.observed.items()}

        def replicate(one: slice) -> None:
            records = replicator(one.start, streams[one.start])[kept].records
            for name, (_, measure) in self._measures.items():
                found[name][0, one.start] = measure(records)

        in_batches(replicate, count, 1, "Simulating", unit="replicate", cores=cores, progress=progress)
        variables = {name: (("chain", "draw", dim), found[name]) for name, (dim, _) in self._measures.items()}
        coords = {"chain": [0], "draw": range(count), **self._coords}
        return xr.Dataset(variables, coords, {"given": ", ".join(kept) or "none"})
