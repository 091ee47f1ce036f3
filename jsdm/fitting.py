"""`Model`: a description of a community, ready to fit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from jsdm.analysis.detection import note_inseparable
from jsdm.cores import count_cores, require_client
from jsdm.errors import InputError, listed, require_count, require_probability
from jsdm.families.choices import FamilyChoice
from jsdm.model.effects import Effect
from jsdm.model.graph import build
from jsdm.model.priors import Priors
from jsdm.model.specification import Specification
from jsdm.posterior import storage
from jsdm.posterior.fit import Fit, require_fit, with_weak_pairs
from jsdm.sampling.diagnosis import warned
from jsdm.sampling.run import Request, Run, saved_request
from jsdm.seeds import Seed, generator
from jsdm.survey import Survey


class Model:
    """A multivariate probit model of a survey. Printing it shows its effects and priors.

    Parameters
    ----------
    survey : Survey
    formula : str
        The covariates, such as `"~ poly(elevation, 2) + habitat + bs(rain, df=4) + elevation:habitat"`.
        Text columns are categories, and `C(column)` makes one of numbers.
    effects : list, optional
        By default `[Spatial(), Patches(), Local()]` if the survey has coordinates, and `[Local()]` if not.
        `Group` and `Temporal` describe the rest of a study's design.
    association_formula : str
        What associations may change with, such as `"~ stress"`, `"~ habitat"` or `"~ x + y"`. Each species'
        own probability still follows `formula`. By default associations are constant.
    association_effects : str or list of str, optional
        The effects whose loadings change beside those of `Local`, such as "spatial" or a `Group`'s column. By
        default the records decide for `Spatial`. In a model without `Local`, all do.
    trait_formula : str
        The traits on which each coefficient is regressed across species, such as `"~ log(mass) + diet"`.
    phylogeny : bool, optional
        Whether related species respond alike, to a degree that is estimated. By default they do if the survey
        has a tree.
    priors : Priors, optional
        Those of the coefficients. An effect's priors are its own arguments.
    family : str, Counts, Detections, dict or Family
        How latent values become records: "presence"; "counts", or `Counts` with an effort; "classes" of
        cover; or "amounts", such as cover or biomass. A dict gives those by species, and any that it leaves
        out are "presence". Repeat visits take `Detections`. In all of them a species is present where its
        latent value is above 0.

    Raises
    ------
    InputError
        If a formula cannot be used, a value that it needs is missing or wild, or an effect or the family does
        not suit the survey. The message names the cause.

    Examples
    --------
    >>> jsdm.Model(survey, "~ poly(degree_days, 2) + slope", [jsdm.Spatial(factors=2), jsdm.Patches()])
    Multivariate probit of 64 species at 300 sites
    ...
    """

    def __init__(
        self,
        survey: Survey,
        formula: str = "~ 1",
        effects: Iterable[Effect] | Effect | None = None,
        *,
        association_formula: str = "~ 1",
        association_effects: str | Iterable[str] | None = None,
        trait_formula: str = "~ 1",
        phylogeny: bool | None = None,
        priors: Priors | None = None,
        family: FamilyChoice = "presence",
    ) -> None:
        self.effects = list(effects) if isinstance(effects, list | Iterator) else effects
        """The effects as they were given, before any default was filled in from the survey."""
        self.specification = Specification.create(
            survey,
            formula,
            self.effects,
            priors,
            trait_formula,
            phylogeny,
            family,
            association_formula,
            association_effects,
        )

    @property
    def survey(self) -> Survey:
        """The survey to be fitted."""
        return self.specification.survey

    def to_pymc(self, priors: Mapping[str, Any] | None = None) -> pm.Model:
        """A new copy of the PyMC model, to edit, to sample with `jsdm.Step`, or for predictive sampling.

        Parameters
        ----------
        priors : dict, optional
            Distributions to replace those of some of its variables, by name, such as
            `{"local_scale": pm.HalfNormal.dist(1)}`.

        Returns
        -------
        pymc.Model

        Raises
        ------
        InputError
            If `priors` names no variable of the model, or holds something that is not a distribution.
        """
        return build(self.specification, priors)

    def to_fit(self, trace: xr.DataTree) -> Fit:
        """The `Fit` of what `pm.sample` drew from `to_pymc()`. It warns if it fails `diagnose`.

        Variables that you added join `fit.idata.posterior`, and the verdict judges them too.

        Parameters
        ----------
        trace : xarray.DataTree
            With all the model's variables.

        Returns
        -------
        Fit

        Raises
        ------
        InputError
            If the trace lacks one of them.
        """
        if not isinstance(trace, xr.DataTree) or "posterior" not in trace:
            raise InputError(f"Expected the DataTree that pm.sample returns, not a {type(trace).__name__}.")
        draws, own = trace["posterior"].to_dataset(), self.to_pymc()
        names = [variable.name for variable in own.free_RVs + own.deterministics]
        if missing := [name for name in names if name not in draws]:
            raise InputError(f"The trace has no {listed(missing)}. Sample to_pymc(), without var_names=.")
        if other := [
            dim
            for dim, labels in own.coords.items()
            if dim in draws.dims and draws[dim].to_numpy().tolist() != list(labels)
        ]:
            raise InputError(f"The trace is of another model: it differs in {listed(other)}.")
        groups = {name: trace[name].to_dataset() for name in ["sample_stats"] if name in trace}
        fit = Fit.from_draws(self.specification, draws, **groups)
        posterior, added = fit.idata["posterior"].to_dataset(), draws.drop_vars(names).data_vars
        if taken := [name for name in added if name in posterior]:
            raise InputError(
                f"A fit's posterior has its own {listed(taken)}. Give your variable another name."
            )
        fit.idata["posterior"], fit.idata.attrs["from_trace"] = posterior.assign(added), 1
        return warned(with_weak_pairs(fit))

    def fit(
        self,
        *,
        seed: Seed = None,
        chains: int = 4,
        draws: int | None = None,
        tune: int = 100,
        target_accept: float = 0.8,
        cores: int | None = None,
        progress: bool = True,
        checkpoint: str | PathLike | None = None,
        client: Any = None,
    ) -> Fit:
        """Sample the posterior by Hamiltonian Monte Carlo. A fit that fails `diagnose` warns.

        Ctrl-C after warm-up returns the draws so far, with `fit.cut_short` true.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
            The same seed gives the same draws, on any number of cores.
        chains : int
        draws : int, optional
            Draws of each chain, all kept. By default the chains run until they pass `diagnose`, or make at
            most 8,000 draws each, and are thinned to about 2,000 in all. Either way, chains that diverge
            start again with smaller steps, and those that mix slowly with longer trajectories.
        tune : int
            Warm-up draws of each chain.
        target_accept : float
            The acceptance rate to tune for. A higher one takes smaller steps.
        cores : int, optional
            How many to use; by default all. Each chain takes one. In a survey of at least 2,000 sites and
            300,000 records, without visits, any more share the chains' likelihoods.
        progress : bool
            Whether to show a progress bar.
        checkpoint : path, optional
            A file that gets the new draws every 45 seconds. The same call goes on from it after a crash.
        client : dask.distributed.Client, optional
            A cluster to run the chains on, one to a worker's thread. The draws are the same.

        Returns
        -------
        Fit

        Raises
        ------
        InputError
            If an option is out of range, there is no room for the draws, or `checkpoint` is the file of
            another fit.

        Examples
        --------
        A trial run, too short to converge:

        >>> model = jsdm.Model(jsdm.datasets.alpine_plants(min_presences=100), "~ slope", [jsdm.Local()])
        >>> model.fit(seed=1, chains=2, tune=20, draws=10).idata.posterior["beta"].dims
        ('chain', 'draw', 'species', 'term')
        """
        require_count("chains", chains, most=64)
        require_count("tune", tune, 20, 100_000)
        if draws is not None:
            require_count("draws", draws, most=100_000)
        if not isinstance(checkpoint, str | PathLike | None):
            raise InputError(f"checkpoint= is the path of a file, such as 'run.nc', not {checkpoint!r}.")
        if isinstance(seed, np.random.Generator | np.random.SeedSequence):
            seed = int(generator(seed).integers(2**63))
        if seed is not None:
            require_count("seed", seed, 0, 2**128)
        require_probability("target_accept", target_accept)
        require_client(client)
        cores = count_cores(cores)
        seed, draws = (None if number is None else int(number) for number in (seed, draws))
        request = Request(seed, int(chains), draws, int(tune), float(target_accept))
        if checkpoint is not None and Path(checkpoint).expanduser().exists():
            saved = Fit(*self._own_checkpoint(checkpoint, request))
            if not saved.cut_short:
                note_inseparable(saved)
                return warned(saved)
            run = Run.continuing(saved.specification, saved.idata)
        else:
            run = Run(self.specification, request)
        fit = run.finish(cores=cores, progress=progress, checkpoint=checkpoint, client=client)
        note_inseparable(fit)
        return fit

    def _own_checkpoint(self, path: str | PathLike, request: Request) -> tuple[Specification, xr.DataTree]:
        saved, idata = storage.read(path)
        before = saved.settings() | asdict(saved_request(idata))
        now = self.specification.settings() | asdict(request)
        differing = [name for name in now if storage.as_json(now[name]) != storage.as_json(before[name])]
        if not saved.survey.to_datatree().identical(self.survey.to_datatree()):
            differing = ["survey"]
        if differing:
            raise InputError(
                f"The checkpoint {str(path)!r} is of another fit: it differs in {listed(differing)}. "
                "Choose another path, or delete the file to start afresh."
            )
        return saved, idata

    def __repr__(self) -> str:
        return self.specification.describe()


def extend(fit: Fit, *, draws: int, cores: int | None = None, progress: bool = True) -> Fit:
    """A new fit with `draws` more draws in each chain, spaced as the others are.

    The chains go on from where they stopped, and make the draws that an unbroken run would have made.

    Parameters
    ----------
    fit : Fit
        From `Model.fit`, or saved from it.
    draws : int
        How many more of each chain to keep.
    cores, progress
        As for `Model.fit`.

    Returns
    -------
    Fit
        It warns if it fails `diagnose`.

    Raises
    ------
    InputError
        If another sampler made the fit, or there is no room for the draws.

    Examples
    --------
    >>> model = jsdm.Model(jsdm.datasets.alpine_plants(min_presences=100), "~ slope", [jsdm.Local()])
    >>> short = model.fit(seed=1, chains=2, tune=20, draws=10)
    >>> jsdm.extend(short, draws=15).draws.sizes["draw"]
    25
    """
    require_fit(fit)
    require_count("draws", draws, most=100_000)
    run = Run.continuing(fit.specification, fit.idata, more=int(draws))
    return run.finish(cores=count_cores(cores), progress=progress)
