"""One table of every pair of species, with the clearest associations first."""

from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from jsdm.analysis.correlations import for_each_tile, unit_loadings
from jsdm.analysis.pair_changes import PairChanges
from jsdm.analysis.pair_table import N_SAMPLES, Method, cells, check_method, monte_carlo_error
from jsdm.analysis.predict import probability
from jsdm.errors import InputError, require_probability
from jsdm.memory import require_memory
from jsdm.posterior.community import Given, HasCommunity, Species
from jsdm.posterior.evaluation import evaluate
from jsdm.posterior.latent import Latent
from jsdm.posterior.request import Request
from jsdm.posterior.summary import CI_PROB, LOWER, MEDIAN, UPPER, share_positive, summarise
from jsdm.seeds import Seed, generator

THRESHOLD = 0.1

_STATS = {"": MEDIAN, "_lower": LOWER, "_upper": UPPER}
_SUMMARIES = [
    *(name + part for name in ("correlation", "log_odds_ratio") for part in _STATS),
    "prob_positive",
]
_BYTES_A_PAIR = 500  # the table and the arrays that it is made from


def pairs(
    fit: HasCommunity,
    species: Species = None,
    *,
    given: Given = (),
    threshold: float = THRESHOLD,
    ci_prob: float = CI_PROB,
    method: Method = "exact",
    n_samples: int = N_SAMPLES,
    seed: Seed = None,
    cores: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Which species are found together more or less often than the covariates explain.

    Parameters
    ----------
    fit : Fit
    species : list of str, optional
        Only the pairs among these. One name gives that species with every other.
    given : str or list of str
        Effects to hold at their average, so that only the others associate species. By default none.
    threshold : float
        How far from 0 the whole interval of a correlation, or of its change, must lie to be given a sign.
        Shared factors give independent species faint correlations, so 0 itself would call many associated.
    ci_prob : float
        The probability of the equal-tailed intervals.
    method, n_samples, seed
        The route to the odds ratio, as for `pair_table`.
    cores : int, optional
        By default all.
    progress : bool

    Returns
    -------
    pandas.DataFrame
        A row for each pair, ranked by how far the nearer bound of the correlation lies from 0.

        - `species_a`, `species_b`;
        - `sign`: +1 or -1 where the correlation's interval lies beyond ±`threshold`, otherwise 0;
        - `correlation` (the median), `correlation_lower`, `correlation_upper`;
        - `log_odds_ratio` and `odds_ratio` (the medians), each with its `_lower` and `_upper`, at the average
          site, where each term of the formula has its mean over the survey;
        - `prob_positive`, the probability that the odds ratio is above 1;
        - `shared_sites`, where both were recorded, and `expected_sites`, the number that independent species
          with the same responses to the covariates would share. Both count sites where both were surveyed;
        - `correlation_shared` and `correlation_own`, the medians of the correlation's two parts: what the
          pair shares with other species, which suggests a missing covariate, and what belongs to it alone.

        With `association_formula=` those are of the average site, and each pair's clearest change follows.
        Pairs with a `change_sign` then come first, ranked by the nearer bound of their change.

        - `change_sign`: +1 or -1 where the change's interval lies beyond ±`threshold`, otherwise 0;
        - `change_along`, a covariate or "space", and its values `change_from` and `change_to`;
        - `change`, the median rise in the correlation between those, `change_lower` and `change_upper`;
        - `prob_direction`, the probability that the change has the sign of its median;
        - `correlation_from` and `correlation_to`, the medians at the two ends.

        "monte_carlo" adds `standard_error` and `empty`, as in `odds_ratios`. The last column, `given`,
        names the effects that were held, or is "none".

    Raises
    ------
    InputError
        If a species or effect is unknown, `threshold` is not from 0 to below 1, or the pairs would not fit in
        memory.

    Examples
    --------
    >>> table = jsdm.pairs(fit)
    >>> len(table)
    2016
    >>> avoiding = table.query("sign < 0")
    """
    require_probability("ci_prob", ci_prob)
    check_method(method, n_samples)
    if not isinstance(threshold, Real) or not 0 <= float(threshold) < 1:
        raise InputError(f"threshold= is a correlation from 0 to below 1, such as 0.1, not {threshold!r}.")
    latent = Latent(fit, given, species)
    n_first = len(latent.species)
    if n_first == 1:
        latent = Latent(fit, latent.given, [*latent.species, *latent.survey.occurrences.columns])
    n_species = len(latent.species)
    n_pairs = n_first * (2 * n_species - n_first - 1) // 2
    require_memory(_BYTES_A_PAIR * n_pairs, f"{n_pairs:,} pairs", "Name fewer with species=.")

    block = latent.average_site(latent.given)
    means, entropy = block.standardised()[:, 0], int(generator(seed).integers(2**63))
    names = [*_SUMMARIES, "standard_error", "empty"] if method == "monte_carlo" else _SUMMARIES
    values = {name: np.empty((n_first, n_species)) for name in names}

    changes = PairChanges(latent, n_first, ci_prob) if latent.association else None

    def fill(first: slice, second: slice, rho: np.ndarray) -> None:
        if changes:
            changes.fill(first, second)
        stream = np.random.SeedSequence([entropy, first.start, second.start])
        table = cells(means[first, None], means[second], rho, method, n_samples=n_samples, seed=stream)
        # The odds ratio is above 1 just when the correlation is above 0.
        found = {"prob_positive": share_positive(rho)}
        if method == "monte_carlo":
            found["standard_error"] = np.sqrt(np.square(monte_carlo_error(table, n_samples)).mean(-1))
            found["empty"] = np.isnan(table.log_odds_ratio).mean(-1)
        for name, draws in ("correlation", rho), ("log_odds_ratio", table.log_odds_ratio):
            stats = summarise(draws, ci_prob)
            found |= {name + part: stats[..., at] for part, at in _STATS.items()}
        for name, tile in found.items():
            values[name][first, second] = tile

    loadings = unit_loadings(block, block.variance())
    for_each_tile(fill, loadings, n_first, "Pairs", cores, progress)
    kinds = _shared_and_own(loadings, latent.of_one_pair, values["correlation"])

    a, b = np.triu_indices(n_first, 1, n_species)
    lower, upper = values["correlation_lower"][a, b], values["correlation_upper"][a, b]
    order = np.argsort(np.minimum(-lower, upper), kind="stable")
    sign = ((lower > threshold).astype(int) - (upper < -threshold))[order]
    a, b = a[order], b[order]
    shared, expected = _sites_shared(fit, latent.species, n_first, cores, progress)
    table = pd.DataFrame(
        {"species_a": latent.species[a], "species_b": latent.species[b], "sign": sign}
        | {name: each[a, b] for name, each in values.items()}
        | {"shared_sites": shared[a, b].astype(int), "expected_sites": expected[a, b]}
        | {name: each[a, b] for name, each in kinds.items()}
    )
    with np.errstate(over="ignore"):
        for part in _STATS:
            ratio = np.exp(table[f"log_odds_ratio{part}"])
            table.insert(list(table).index("prob_positive"), f"odds_ratio{part}", ratio)
    if changes:
        table = table.assign(**changes.columns(a, b, threshold))
        nearer = np.minimum(-table["change_lower"], table["change_upper"]).where(table["change_sign"] != 0, 0)
        table = table.iloc[np.argsort(nearer, kind="stable")].reset_index(drop=True)
    # A column too, since `to_csv` and most of pandas drop the attributes.
    table["given"] = given_text = ", ".join(latent.given) or "none"
    table.attrs = {"given": given_text, "threshold": threshold, "ci_prob": ci_prob, "method": method}
    return table


def _shared_and_own(
    loadings: np.ndarray, of_one_pair: np.ndarray, whole: np.ndarray
) -> dict[str, np.ndarray]:
    """(first species, species): the medians of the two parts of correlations whose own median is `whole`."""
    shared, own = whole.copy(), np.zeros_like(whole)
    loaded = (loadings[:, of_one_pair] != 0).reshape(len(loadings), -1)
    members = np.flatnonzero(loaded.any(1))
    loaded = loaded[members].astype(np.float32)
    for a, b in members[np.argwhere(np.triu(loaded[members < len(whole)] @ loaded.T, 1))]:
        products = loadings[a] * loadings[b]
        shared[a, b], own[a, b] = (np.median(products[which].sum(0)) for which in (~of_one_pair, of_one_pair))
    return {"correlation_shared": shared, "correlation_own": own}


def _sites_shared(
    fit: HasCommunity, species: pd.Index, n_first: int, cores: int | None, progress: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(first species, species): the sites that hold both, and the number expected from the covariates."""
    records = fit.community.survey.occurrences[species].to_numpy(dtype=float, na_value=np.nan).T
    request = Request(fit, None, (), species, cores=cores, progress=progress)
    mean = replace(probability(species), reduce=lambda draws, _: {"mean": draws["probability"].mean(-1)})
    chances = evaluate(request, mean, "Expected sites")["mean"].to_numpy()
    present, chances = np.nan_to_num(records), np.where(np.isnan(records), 0, chances)
    return present[:n_first] @ present.T, chances[:n_first] @ chances.T
