"""A probit fit of Hmsc's as a `Fit`."""

import json
from collections.abc import Iterator
from os import PathLike

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.errors import ConvergenceWarning, InputError, listed, require_known, warn
from jsdm.families import Presence
from jsdm.hmsc.formula import change_of_terms, design_of, formula_of, varying_columns
from jsdm.hmsc.levels import Chains, Levels, stacked
from jsdm.hmsc.r_objects import RValue
from jsdm.model.design import Design
from jsdm.model.priors import Priors
from jsdm.model.specification import Specification
from jsdm.model.traits import trait_design
from jsdm.posterior.fit import Fit
from jsdm.progress import ticking
from jsdm.sampling.diagnosis import judge
from jsdm.survey import Survey
from jsdm.survey.reading.doubts import about

_DISTRIBUTIONS = {(1, 0): "normal", (1, 1): "normal", (3, 0): "poisson", (3, 1): "lognormal poisson"}
_PROBIT = (2, 0)
_UNSUPPORTED = {
    "Loff": "an offset (Loff)",
    "XSelect": "variable selection (XSelect)",
    "XRRR": "reduced-rank regression (XRRRData)",
}
_DEEPEST = 3  # lists within lists, in which fits are looked for


def from_hmsc(path: str | PathLike, *, model: str | None = None) -> Fit:
    """Read a probit fit that the R package Hmsc made. It needs no R, and runs no code from the file.

    The fit keeps Hmsc's draws, and goes wherever one of jsdm's does, short of sampling. Its effects have the
    names of the random levels. Spatial levels are kriged at new places by their own method.

    Parameters
    ----------
    path : path
        An `.rds` file from `saveRDS`, or an `.RData` file from `save`, after `sampleMcmc`.
    model : str, optional
        Which fit, if the file holds several, as R would name it: such as "m", "models$pa" or "models[[2]]".

    Returns
    -------
    Fit
        It warns if it fails `diagnose`.

    Raises
    ------
    InputError
        If the file holds no sampled fit, or the model has something that jsdm lacks, which is named.

    Examples
    --------
    >>> made_in_r = jsdm.from_hmsc(hmsc_file)
    >>> jsdm.odds_ratios(made_in_r, [("oak", "ash")], given="place")["odds_ratio"].dims
    ('pair', 'site')
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"from_hmsc takes the path of an .rds or .RData file, not a {type(path).__name__}.")
    with about(str(path)), ticking("Reading"):
        chosen = _chosen(RValue.read(path), model)
        try:
            fit = _as_fit(chosen)
        except InputError:
            raise
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The fit's parts do not agree as Hmsc leaves them: {error!r:.200}.") from error
    if not (verdict := judge(fit)).converged:
        worst, fewest = verdict.table["r_hat"].max(), verdict.table["effective_size"].min()
        figures = f": the worst R-hat is {worst:.2f}, and the fewest effective draws {fewest:,.0f}"
        warn(
            f"Hmsc's chains have NOT converged ({verdict.chains} × {verdict.draws:,} draws"
            f"{figures if np.isfinite(worst) else ''}), so no result from them can be trusted yet. Run "
            "sampleMcmc with several chains and a larger thin, or fit the survey with jsdm.Model.",
            ConvergenceWarning,
        )
    return fit


def _fits_in(value: RValue, name: str = "", depth: int = 0) -> Iterator[tuple[str, RValue]]:
    if "Hmsc" in value.attribute("class").texts():
        yield name, value
    elif depth < _DEEPEST and value.kind in ("VEC", "LIST"):
        for number, (own, part) in enumerate(value.items(), 1):
            yield from _fits_in(
                part, f"{name}${own}".lstrip("$") if own else f"{name}[[{number}]]", depth + 1
            )


def _chosen(contents: RValue, name: str | None) -> RValue:
    if not (models := dict(_fits_in(contents))):
        raise InputError("It holds no object of class Hmsc.")
    if not (fits := {own: each for own, each in models.items() if each["postList"].parts()}):
        raise InputError("Its model has no draws. Save what sampleMcmc returns.")
    if name is None and len(fits) > 1:
        raise InputError(
            f'It holds the fits {listed(fits, 20)}. Choose one, as in model="{next(iter(fits))}".'
        )
    require_known([] if name is None else [name], fits, "fit in model=")
    return next(iter(fits.values())) if name is None else fits[name]


def _as_fit(model: RValue) -> Fit:
    records = _records(model)
    for part, what in _UNSUPPORTED.items():
        if model[part].parts() or model[part].numbers().size:
            raise InputError(f"The model has {what}, which is not supported.")
    if model["X"].kind == "VEC":
        raise InputError("The model has covariates for each species (a list as X), which is not supported.")
    chains, matrix = _chains(model), model["X"].table()
    covariates = model["XData"].table() if model["XData"] else varying_columns(matrix)
    levels = Levels(covariates.reset_index(drop=True).reindex(range(len(records))).set_axis(records.index))
    levels.read(model, chains)

    # The tables are Hmsc's own, so they are not read and doubted as a user's files are.
    survey = Survey.__new__(Survey)
    survey.occurrences, survey.sites, survey.coordinates = records, levels.sites, levels.coordinates
    survey._keep_amounts(records)
    if model["XData"]:
        design, change = design_of(model, survey.sites)
    else:
        design = Design(formula_of(covariates), survey.sites, saved=True)
        change = change_of_terms(design, matrix)

    def draws(parameter: str) -> np.ndarray:
        return stacked([[draw[parameter].numbers() for draw in chain] for chain in chains])

    values = levels.draws | {"coefficients": (("term", "species"), change @ draws("Beta"))}
    coords = {"term": design.terms, "species": records.columns.to_numpy()}
    means, traits = _traits(model, survey)
    expected = change @ draws("Gamma") @ means.T
    values["community_mean"] = ("term",), expected[..., 0]
    if traits:
        values["trait_effects"], coords["trait"] = (("term", "trait"), expected[..., 1:]), traits.terms[1:]
    if model["C"]:
        values["rho"] = (), draws("rho")[..., 0]
    if broken := [name for name, (_, each) in values.items() if not np.isfinite(each).all()]:
        raise InputError(f"Some draws of {listed(broken)} are missing or infinite, so the sampler failed.")
    variables = xr.Dataset(
        {name: (("chain", "draw", *dims), each) for name, (dims, each) in values.items()},
        {"chain": range(len(chains)), "draw": range(len(chains[0])), **coords},
    )
    effects = tuple(levels.effects)
    fit = Fit.from_draws(
        Specification(survey, design, effects, levels.arrays, Priors(marginal=False), Presence(), traits),
        variables,
    )
    fit.idata.attrs["hmsc"] = json.dumps(_run(model) | {"intercept": _has_intercept(matrix)})
    return fit


def _records(model: RValue) -> pd.DataFrame:
    """Presences and absences, from a model in which every species is probit."""
    table, species = model["Y"].table(), pd.Index(model["spNames"].texts(), dtype="str", name="species")
    if species.has_duplicates:
        raise InputError(f"Y names the species {listed(species[species.duplicated()])} more than once.")
    kinds = pd.Series([tuple(row) for row in model["distr"].numbers()[:, :2].astype(int).tolist()], species)
    for kind in kinds[[kind != _PROBIT for kind in kinds]]:
        raise InputError(
            f"Only distr = 'probit' is supported, not {_DISTRIBUTIONS.get(kind, kind)!r}, as for "
            f"{listed(species[[each == kind for each in kinds]], 3)}."
        )
    sites = table.index if table.index.is_unique else pd.RangeIndex(1, len(table) + 1).astype("str")
    return np.sign(table.abs()).set_axis(sites.rename("site")).set_axis(species, axis=1)


def _chains(model: RValue) -> Chains:
    chains = [[dict(draw.items()) for draw in chain.parts()] for chain in model["postList"].parts()]
    for number, chain in enumerate(chains, 1):
        if not chain or not all(draw.get("Beta") for draw in chain):
            raise InputError(f"Chain {number} failed. In R, drop it with m$postList[[{number}]] <- NULL.")
    if (shortest := min(map(len, chains))) < max(map(len, chains)):
        warn(f"The chains differ in length, so the last {shortest:,} draws of each are used.")
    return [chain[-shortest:] for chain in chains]


def _traits(model: RValue, survey: Survey) -> tuple[np.ndarray, Design | None]:
    """How the columns of `Tr` are made of the terms of a design, and that design if there are traits."""
    matrix = model["Tr"].table().set_axis(survey.occurrences.columns)
    table = varying_columns(matrix)
    survey.traits = None if table.empty else table
    try:
        if traits := trait_design(survey, formula_of(table), saved=True):
            return change_of_terms(traits, matrix), traits
    except InputError as error:
        warn(f"trait_effects cannot read Hmsc's traits, which no other result needs. {error}")
    return matrix.to_numpy().mean(0, keepdims=True), None


def _has_intercept(matrix: pd.DataFrame) -> bool:
    ones = np.ones(len(matrix))
    return np.allclose(matrix @ np.linalg.lstsq(matrix, ones)[0], ones)


def _run(model: RValue) -> dict[str, object]:
    """What `methods` says of how Hmsc sampled."""
    version = [f"{number:.0f}" for part in model["HmscVersion"].parts() for number in part.numbers()]
    counts = {name: int(model[name].numbers()[0]) for name in ("transient", "thin") if model[name]}
    return {"version": ".".join(version), **counts}
