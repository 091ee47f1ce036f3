"""How well species are detected, and what that leaves in doubt."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from jsdm.cores import on_one_thread
from jsdm.errors import InputError, listed, require_probability, warn
from jsdm.families import histories
from jsdm.model.detections import Detections, luck_scale, visit_starts
from jsdm.numerics.normal import normal_cdf, normal_log_cdf
from jsdm.posterior.batches import batches, in_batches
from jsdm.posterior.fit import Fit, require_fit
from jsdm.posterior.labelling import Labeller, grid_coordinates, survey_coordinate
from jsdm.posterior.latent import Latent
from jsdm.posterior.summary import CI_PROB
from jsdm.survey import read_table
from jsdm.survey.grid import Grid
from jsdm.survey.reading.doubts import through_read_table

_VALUES = 2**21  # of species × visits × draws, at once
# The least share of its sites at which a species must be detected, to tell misses from absences.
_FOUND = 1 / 3
_MOST_STEPS, _SURE_ENOUGH = 50, 1e-3  # of Newton's method, and the error that it leaves in a log chance
_JUDGED = 25  # draws of each chain


@on_one_thread
def detection(
    fit: Fit,
    conditions: Any = None,
    *,
    sure: float = 0.95,
    summary: bool = True,
    ci_prob: float = CI_PROB,
    progress: bool = True,
) -> xr.Dataset:
    """Each species' chance of detection, where it may have been missed, and how many visits rule it out.

    Parameters
    ----------
    fit : Fit
        With `family=jsdm.Detections()`.
    conditions : table or path, optional
        Visits to ask about, with the covariates of detection. Any that it lacks is held at its median, or its
        commonest level. By default the results are averaged over the survey's own visits.
    sure : float
        The probability that `visits_needed` is for.
    summary : bool
        False keeps every draw, over `chain` and `draw`.
    ci_prob : float
        The probability between `lower` and `upper`, with equal tails.
    progress : bool

    Returns
    -------
    xarray.Dataset
        detection (species, stat)
            The chance of detecting the species on one visit, where it is present, whatever the luck. With
            `conditions`, this and the next are over (species, visit, stat).
        visits_needed (species, stat)
            How many visits would find it with the probability `sure`. If so many fail at a site that was as
            likely as not to hold it, its absence is at least that sure. Without `conditions` it is for one of
            the surveyed sites at random, with visits like its own, so sites that hide the species raise it.
        site_detection (site, species)
            The chance that each surveyed site's visits would find it, if it were there.
        present (site, species)
            The chance that it was present there, given all the records: 1 where it was detected.
        occupancy (species, stat)
            The share of the sites at which it was looked for that held it, with each draw's misses simulated
            from a fixed seed. `detected` is the share that found it.
        separable (species)
            False where the data cannot tell misses from absences, which a notice also says.

    Raises
    ------
    InputError
        If the fit has no model of detection.

    Examples
    --------
    >>> jsdm.detection(fit_of_visits)["present"].dims
    ('site', 'species')
    >>> jsdm.detection(fit_of_visits, pd.DataFrame({"wind": [0, 5]}))["detection"].shape
    (7, 2, 4)
    """
    require_fit(fit)
    require_probability("sure", sure)
    if not isinstance(family := fit.specification.family, Detections):
        raise InputError(
            "The fit has no model of detection. Fit repeat visits with family=jsdm.Detections()."
        )
    latent = Latent(fit, [effect.name for effect in fit.specification.effects])
    labeller, values = Labeller(latent, ci_prob, summary), family.values(fit.draws)
    axes, terms = {"species": latent.species}, family.design.matrix
    if conditions is not None:
        table = _conditions(conditions, family.covariates(fit.survey))
        axes["visit"], terms = table.index, family.design.transform(table)
    made = np.diff(starts := visit_starts(fit.survey))
    sizes = {name: len(labels) for name, labels in axes.items()}
    chances, needed = (labeller.empty(sizes, "Give fewer conditions.") for _ in range(2))
    for some in batches(len(chances), max(1, _VALUES // (len(terms) * latent.n_draws))):
        means = family.means({name: each[:, some] for name, each in values.items()}, terms)
        each = normal_cdf(means / np.sqrt(1 + luck_scale(values) ** 2))
        if conditions is None:
            at_sites = histories.by_site(each, starts)[:, made > 0] / made[made > 0, None]
            each, visits = each.mean(1), _visits_needed(at_sites, sure)
        else:
            visits = _visits_needed(each[:, :, None], sure)
        chances[some], needed[some] = labeller.reduce(each), labeller.reduce(visits)

    site_detection, present, occupancy = _at_sites(fit, family, latent, progress)
    species, records = {"species": latent.species}, fit.survey.occurrences
    grid = Grid.read(None, fit.survey)
    attrs = {"kind": "fitted values"} | ({"crs": grid.crs} if grid.crs else {})
    found = {
        "detection": labeller.label(chances, "detection", axes),
        "visits_needed": labeller.label(needed, "visits_needed", axes, sure=sure),
        "occupancy": labeller.label(labeller.reduce(occupancy), "occupancy", species),
        "detected": ("species", records.mean().to_numpy()),
        "site_detection": (("site", "species"), site_detection, attrs),
        "present": (("site", "species"), present, attrs),
        "separable": ("species", ~latent.species.isin(note_inseparable(fit))),
    }
    coords = grid_coordinates(grid) | {
        "survey": survey_coordinate(fit.survey, grid.axes, None, latent.species)
    }
    return xr.Dataset(found, coords, labeller.attrs)


def _visits_needed(chances: np.ndarray, sure: float) -> np.ndarray:
    """The visits needed at a random site, from each one's chance on a visit (..., site, draw)."""
    logs, wanted = np.log1p(-chances.clip(1e-12, 1 - 1e-12)), np.log1p(-sure)
    visits = wanted / logs.mean(-2)
    # The log chance of missing it is convex in the visits, so from this start no step overshoots.
    for _ in range(_MOST_STEPS):
        missed = np.exp(logs * visits[..., None, :])
        excess = np.log(missed.mean(-2)) - wanted
        visits -= excess * missed.sum(-2) / (missed * logs).sum(-2)
        if excess.max() < _SURE_ENOUGH:
            break
    return np.ceil(visits)


def _conditions(source: Any, visits: pd.DataFrame) -> pd.DataFrame:
    with through_read_table("conditions"):
        table = read_table(source)
    if table.columns.intersection(visits.columns).empty:
        raise InputError(
            f"conditions has no covariate of detection. They are {listed(visits.columns) or 'none'}."
        )
    usual = {name: x.median() if x.dtype.kind == "f" else x.mode()[0] for name, x in visits.items()}
    return table.assign(**{name: value for name, value in usual.items() if name not in table})


def _at_sites(fit: Fit, family: Detections, latent: Latent, progress: bool) -> tuple[np.ndarray, ...]:
    """The chances (site, species) of detection and of presence, and the share occupied (species, draw)."""
    survey, rows, values = fit.survey, latent.rows(), family.values(fit.draws)
    records, draws = family.records(survey).T, fit.draws
    (found, present), total = np.empty((2, *records.shape)), np.zeros((len(records), latent.n_draws))

    def fill(sites: slice) -> None:
        h = latent.at(rows[sites]).standardised()
        _, missed = family.parameters_as_fitted(values, draws, survey, sites)
        chances = np.where(
            records[:, sites, None] > 0, 1, expit(normal_log_cdf(h) + missed - normal_log_cdf(-h))
        )
        found[:, sites], present[:, sites] = -np.expm1(missed).mean(-1), chances.mean(-1)
        held = np.random.default_rng(sites.start).random(chances.shape) < chances
        total[:] += (held & ~np.isnan(records[:, sites, None])).sum(1)

    size = max(1, _VALUES * len(rows) // (len(records) * len(family.design.matrix) * latent.n_draws))
    in_batches(fill, len(rows), size, "Finding misses", unit="site", cores=1, progress=progress)
    with np.errstate(invalid="ignore"):
        return found.T, present.T, total / (~np.isnan(records)).sum(1, keepdims=True)


def note_inseparable(fit: Fit) -> pd.Index:
    """Say for which species the data cannot tell a miss from an absence, and return them."""
    family, survey, species = fit.specification.family, fit.survey, fit.survey.occurrences.columns
    if not isinstance(family, Detections):
        return species[:0]
    records, values = family.records(survey), family.values(fit.thin(_JUDGED).draws)
    per_site = len(family.design.matrix) * len(species) * _JUDGED // len(records) + 1
    shares = [
        -np.expm1(family.parameters_of(values, survey.some_sites(sites))[1]).sum(1)
        for sites in batches(len(records), max(1, _VALUES // per_site))
    ]
    found = np.median(np.sum(shares, axis=0), axis=1) / np.maximum((~np.isnan(records)).sum(0), 1)
    faint, once = species[found < _FOUND], species[~(records > 1).any(0) & (found >= _FOUND)]
    reasons = [f"{listed(faint)} would be missed at over two thirds of the occupied sites"] * bool(len(faint))
    reasons += [f"no site had two detections of {listed(once)}"] * bool(len(once))
    if reasons:
        warn(
            f"For {len(faint) + len(once):,} species the data cannot separate a miss from an absence: "
            f"{'; and '.join(reasons)}. Their occupancy leans on the other species and on the priors."
        )
    return faint.append(once)
