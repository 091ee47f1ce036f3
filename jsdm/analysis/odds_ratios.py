"""The odds ratios of pairs of species, over places."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from jsdm.analysis.pair_table import N_SAMPLES, Method, cells, check_method, monte_carlo_error
from jsdm.errors import InputError
from jsdm.numerics.normal import normal_cdf
from jsdm.posterior.block import Block
from jsdm.posterior.community import Given
from jsdm.posterior.evaluation import Quantity, differences, evaluate
from jsdm.posterior.labelling import pair_labels
from jsdm.posterior.latent import Latent
from jsdm.posterior.parameters import Source
from jsdm.posterior.request import Options, Request
from jsdm.posterior.summary import LOWER, MEDIAN, UPPER, Arrays, share_positive, summarise_each
from jsdm.seeds import Seed

type Pairs = Iterable[Iterable[str]] | Iterable[str] | pd.DataFrame | pd.Series

_CELLS = ("p11", "p10", "p01", "p00", "excess")
_ROUGH_DRAWS = 100  # enough to tell where a species is unlikely


def odds_ratios(
    fit: Source,
    pairs: Pairs,
    grid: Any = None,
    *,
    given: Given = (),
    method: Method = "exact",
    n_samples: int = N_SAMPLES,
    seed: Seed = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """The odds ratio θ = p11·p00 / (p10·p01) of pairs of species, at each site.

    Parameters
    ----------
    fit : Fit or Parameters
    pairs : list of (str, str), or DataFrame
        The pairs of species, or some rows of `jsdm.pairs`.
    grid : table, raster or path, optional
        As for `predict`. By default the surveyed sites.
    given : str or list of str
        The effects whose values at each site are taken as known. By default none: θ is the association that
        the covariates leave unexplained. With "spatial" it is what the shared spatial fields leave as well.
    method : {"exact", "factors", "monte_carlo"}
        The route to each table, as for `pair_table`.
    n_samples : int
        The pairs that "monte_carlo" simulates for each site and draw.
    seed : int or numpy.random.Generator, optional
        Makes "monte_carlo" repeatable, on any number of cores.
    **options
        `summary`, `ci_prob`, `hold`, `baseline`, `cores` and `progress`, as for `predict`.

    Returns
    -------
    xarray.Dataset
        Over (pair, site, stat), with a raster's own dimensions in place of `site`:

        - `log_odds_ratio`, in natural logarithms;
        - `odds_ratio`, the median alone, because one draw can rule the mean, with `odds_ratio_lower` and
          `odds_ratio_upper`;
        - `correlation`, that of the two species' latent values at each site;
        - `p11`, `p10`, `p01` and `p00`, where `p10` is the first species without the second;
        - `excess`, which is p11 less the product of the two species' probabilities;
        - `prob_positive`, the probability that θ is above 1, and `extrapolated`;
        - on a grid with coordinates, `rarer_probability`: the lower of the two species' probabilities, with
          the spatial effects taken as known, from about 100 draws. Maps are grey where it is low.
          If `given=` leaves any of those effects out, `p11_known` is the probability of both with them.

        If associations can change, `log_odds_ratio` is in each draw the sum of `log_odds_ratio_rarity`, which
        the loadings of the average site would give, and `log_odds_ratio_change`.

        "monte_carlo" adds `standard_error`, that of one draw's log odds ratio (root mean square), and
        `empty`, the share of draws with an empty cell. Where there is any, the odds ratio is NaN.

    Raises
    ------
    InputError
        If a pair is not two different species of the fit, an effect is unknown, the grid lacks a column or is
        in other coordinates, or the result would not fit in memory.

    Examples
    --------
    >>> surface = jsdm.odds_ratios(fit, jsdm.pairs(fit).head(3), grid)
    >>> surface["odds_ratio"].dims
    ('pair', 'y', 'x')
    """
    return tables(fit, pairs, grid, given, method, n_samples, seed, options, odds=True)


def tables(
    fit: Source,
    pairs: Pairs,
    grid: Any,
    given: Given,
    method: Method,
    n_samples: int,
    seed: Seed,
    options: Options,
    *,
    odds: bool,
) -> xr.Dataset:
    """The pairs' 2×2 tables, and with `odds` their odds ratios."""
    check_method(method, n_samples)
    names = named_pairs(pairs)
    request = Request(fit, grid, given, names.ravel(), **options)
    positions, variables = request.latent.positions(names), ("log_odds_ratio", *_CELLS) if odds else _CELLS

    def draws(block: Block, items: slice, *, seed: Seed, **_: Any) -> Arrays:
        first, second = positions[items].T
        h, k, rho = _standardised(block, first, second)
        table = cells(h, k, rho, method, n_samples=n_samples, seed=seed)
        found = {name: getattr(table, name) for name in variables}
        if method == "monte_carlo":
            found["empty"] = np.isnan(table.log_odds_ratio).astype(float)
            if odds:
                found["standard_error"] = monte_carlo_error(table, n_samples)
            else:
                both = np.where(table.p11 > 0, table.p11, np.nan)
                found["standard_error"] = np.sqrt(both * (1 - both) / n_samples)
        if odds:
            found["correlation"] = rho
        if odds and block.latent.varying:
            constant = replace(block, average=True).correlation(first, second)
            rarity = cells(h, k, constant).log_odds_ratio
            found |= {"log_odds_ratio_rarity": rarity, "log_odds_ratio_change": table.log_odds_ratio - rarity}
        return found

    quantity = Quantity(draws, pair_labels(names), _reduce, _subtract)
    attrs: dict[str, Any] = {"method": method} | ({"n_samples": n_samples} if method == "monte_carlo" else {})
    result = evaluate(request, quantity, "Odds ratios" if odds else "Joint probabilities", seed, **attrs)
    mappable = request.grid.axes and request.along is None and "stat" in result.dims
    if odds and mappable and not request.compared:
        result = result.assign(_from_all_that_is_known(request, names))
    return result


def _standardised(block: Block, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """The two species' latent means over their standard deviations, and their correlation."""
    h, k, rho = block.mean(first), block.mean(second), block.covariance(first, second)
    for mean, species in (h, first), (k, second):
        scale = 1 / np.sqrt(block.variance(species))
        mean *= scale
        rho = rho * scale
    return h, k, rho


def _from_all_that_is_known(request: Request, names: np.ndarray) -> dict[str, xr.Variable]:
    """Over (pair, the grid's dims): the lower of the two probabilities, and that of both if it is news."""
    community, survey = request.latent.community, request.latent.survey
    placed = [e.name for e in community.effects if e.part_of_known and e.needs_coordinates and not e.columns]
    rough = community.thin(-(-_ROUGH_DRAWS // request.latent.chains))
    known = copy(request)
    given = [*request.latent.given, *(placed if survey.coordinates else [])]
    known.latent = Latent(rough, given, new_rows=True)  # with any weak pairs that the request has kept
    further = [name for name in known.latent.columns if name not in request.latent.columns]
    columns = request.grid.columns(further, survey, request.hold)
    known.columns = request.columns | {("grid", name): values for name, values in columns.items()}
    positions, more = known.latent.positions(names), set(known.latent.given) != set(request.latent.given)

    def draws(block: Block, items: slice, **_: Any) -> Arrays:
        h, k, rho = _standardised(block, *positions[items].T)
        found = {"p11_known": cells(h, k, rho).p11.mean(-1)} if more else {}
        return {"rarer_probability": np.minimum(normal_cdf(h).mean(-1), normal_cdf(k).mean(-1))} | found

    quantity = Quantity(draws, pair_labels(names), lambda found, _: found)
    result = evaluate(known, quantity, "Probabilities")
    return {name: result[name].variable for name in ("rarer_probability", "p11_known") if name in result}


def _subtract(draws: Arrays, baseline: Arrays) -> Arrays:
    change = differences(draws, baseline)
    if "empty" in draws:
        change["empty"] = np.maximum(draws["empty"], baseline["empty"])
        change["standard_error"] = np.hypot(draws["standard_error"], baseline["standard_error"])
    return change


def _reduce(draws: Arrays, ci_prob: float | None) -> Arrays:
    plain, odds = {}, "log_odds_ratio" in draws
    if ci_prob is not None and odds:
        plain["prob_positive"] = share_positive(draws["log_odds_ratio"])
    if ci_prob is not None and "empty" in draws:
        plain["empty"] = draws.pop("empty").mean(-1)
        plain["standard_error"] = np.sqrt(np.square(draws.pop("standard_error")).mean(-1))
    found = summarise_each(draws, ci_prob) | plain
    if not odds:
        return found
    log = found["log_odds_ratio"]
    # A correlation that is the same at every row is summarised once.
    found["correlation"] = np.broadcast_to(found.pop("correlation"), log.shape)
    with np.errstate(over="ignore"):
        ratio = np.exp(log)
    if ci_prob is None:
        return {"log_odds_ratio": log, "odds_ratio": ratio} | found
    bounds = {"odds_ratio_lower": ratio[..., LOWER], "odds_ratio_upper": ratio[..., UPPER]}
    return {"log_odds_ratio": log, "odds_ratio": ratio[..., MEDIAN]} | found | bounds


def named_pairs(pairs: Any) -> np.ndarray:
    """(pair, 2) names, each pair once."""
    if isinstance(pairs, pd.Series) and "species_a" in pairs:
        pairs = pairs.to_frame().T
    if isinstance(pairs, pd.DataFrame):
        if not {"species_a", "species_b"} <= set(pairs.columns):
            raise InputError(
                "A table of pairs needs columns species_a and species_b. The grid comes after it."
            )
        pairs = pairs[["species_a", "species_b"]].to_numpy()
    entries = list(pairs) if isinstance(pairs, Iterable) and not isinstance(pairs, str) else [pairs]
    if not entries:
        raise InputError("No pairs were named.")
    if len(entries) == 2 and all(map(np.isscalar, entries)):
        entries = [entries]
    named: dict[tuple[str, ...], None] = {}
    for entry in entries:
        pair = tuple(map(str, entry)) if isinstance(entry, Iterable) and not isinstance(entry, str) else ()
        if len(pair) != 2:
            raise InputError(
                f"pairs= is a list of two species each, such as [('A', 'B')], but holds {entry!r:.80}."
            )
        if pair[0] == pair[1]:
            raise InputError(f"A pair needs two different species, not {pair[0]!r} twice.")
        named[pair] = None
    return np.array(list(named), dtype=object)
