"""Predictive checks: does the survey look like the surveys that the model makes?"""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from jsdm.cores import count_cores
from jsdm.errors import InputError, require_count, require_known, require_probability
from jsdm.fitting import Model
from jsdm.memory import require_memory
from jsdm.posterior.batches import on_threads
from jsdm.posterior.fit import Fit
from jsdm.posterior.latent import Latent
from jsdm.posterior.summary import CI_PROB
from jsdm.progress import progress_bar
from jsdm.sampling.diagnosis import judge
from jsdm.seeds import Seed, generator
from jsdm.validation.amounts import Amounts, PresenceResponse, UnevenDetection
from jsdm.validation.changes import Changes
from jsdm.validation.discrepancies import Discrepancy, Pairs, Prevalence, Richness, Statistics
from jsdm.validation.findings import findings
from jsdm.validation.pair_tables import BYTES_A_PAIR
from jsdm.validation.replicates import Kept, Records, Replicator, prior_fit
from jsdm.validation.residuals import Autocorrelation, Calibration, Patterns

_DISCREPANCIES = (
    Prevalence,
    Richness,
    Pairs,
    Patterns,
    Calibration,
    Autocorrelation,
    Changes,
    Amounts,
    PresenceResponse,
    UnevenDetection,
)
_LEAST = 100  # replicates: with fewer, no p-value could reach the level that is flagged
_CELLS = 2**25  # that all threads hold at once, unless one survey is larger
_BYTES = 2**26  # of draws that are copied at once


@dataclass(frozen=True, repr=False, eq=False)
class Check:
    """A survey beside its replicates. Print it for the verdict in words, or draw it with `jsdm.plot.check`.

    ``result[name]`` is one statistic, as a Dataset with these variables:

    - `observed`, and `replicated` with a `stat` dimension;
    - `score`, how many standard deviations the observed value lies above its replicates;
    - `pvalue`, which allows for all the statistic's species, sites or pairs, and `flagged`.

    Attributes
    ----------
    statistics : dict of xarray.Dataset
        "prevalence" (species), "richness" (site), "richness_spread", "pairs" (pair), "c_score", "patterns"
        (pattern), "calibration" (probability), "autocorrelation" (distance) and "changes" (along), as far
        as they apply.
        Amounts add "zeros", and by species "dispersion", "largest" and "presence_response". Repeat visits
        have "uneven_detection" in place of the last.
    sentences : list of str
        What the model misses, what may help, and what was and was not tested.
    prior : bool
        Whether the replicates come from the priors.
    replicates : int

    Examples
    --------
    >>> result = jsdm.check(fit, replicates=100, seed=1)
    >>> result["pairs"]["observed_table"].dims
    ('pair', 'cell')
    """

    statistics: dict[str, xr.Dataset]
    sentences: list[str]
    prior: bool
    replicates: int

    @property
    def table(self) -> pd.DataFrame:
        """By statistic: its `pvalue`, its numbers of `values` and of those `flagged`, the effects `kept`."""
        rows = {
            name: (float(each["pvalue"].min()), each["pvalue"].size, int(each["flagged"].sum()), each.kept)
            for name, each in self.statistics.items()
        }
        columns = ["pvalue", "values", "flagged", "kept"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("statistic")

    @property
    def passed(self) -> bool:
        """Whether nothing is flagged. A wrong model can pass."""
        return not self.table["flagged"].any()

    def __getitem__(self, name: str) -> xr.Dataset:
        require_known([name], self.statistics, "statistic")
        return self.statistics[name]

    def __repr__(self) -> str:
        head = f"{'Prior' if self.prior else 'Posterior'} predictive check, of {self.replicates:,} replicates"
        table = self.table.reset_index().to_string(index=False, float_format="{:.3f}".format)
        wrapped = (textwrap.fill(sentence, 100, subsequent_indent="  ") for sentence in self.sentences)
        return "\n".join([head, table, "", *wrapped])


def check(
    source: Fit | Model,
    *,
    replicates: int = 200,
    ci_prob: float = CI_PROB,
    seed: Seed = None,
    cores: int | None = None,
    progress: bool = True,
) -> Check:
    """Compare the survey with surveys simulated from the model, and say what the model misses.

    It checks prevalence, richness, each pair's table and odds ratio, the C-score, patterns that many species
    share, calibration, spatial autocorrelation in the residuals, and associations that change along a
    covariate or across space. `Local` factors are always drawn afresh, and so is any other effect that could
    imitate the statistic at hand. Unsurveyed cells stay so.

    Of counts, classes and amounts it also checks the zeros, the dispersion and the largest values, and
    whether one latent value can serve both presence and amount. Of repeat visits, it checks whether detection
    differs between sites.

    Parameters
    ----------
    source : Fit or Model
        A fit gives a posterior predictive check. A model gives a prior one, which has no residuals to check.
    replicates : int
        How many surveys to simulate, each from its own draw while the draws last. At least 100.
    ci_prob : float
        The probability of the replicates' equal-tailed intervals. It has no part in what is flagged.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same result on any number of cores.
    cores : int, optional
        By default all.
    progress : bool

    Returns
    -------
    Check

    Raises
    ------
    InputError
        If `source` is neither a fit nor a model, an option is out of range, or the replicates would not fit
        in memory.

    Examples
    --------
    >>> result = jsdm.check(fit, replicates=100, seed=1)
    >>> result.table.index[:5].tolist()
    ['prevalence', 'richness', 'richness_spread', 'pairs', 'c_score']
    """
    if not isinstance(source, Fit | Model):
        raise InputError(f"check takes a Fit, or a Model for its priors, not a {type(source).__name__}.")
    require_count("replicates", replicates, _LEAST, 100_000)
    require_probability("ci_prob", ci_prob)
    rng, cores, prior = generator(seed), count_cores(cores), isinstance(source, Model)
    specification = source.specification
    n_sites, n_species = source.survey.occurrences.shape
    require_memory(
        BYTES_A_PAIR * n_species**2 / 2 + replicates * n_sites * (n_species / 2 + 200),
        f"{n_sites:,} sites × {n_species:,} species × {replicates:,} replicates",
        "Ask for fewer replicates, or leave out the rarest species.",
    )

    statistics: Statistics = {}
    with threadpool_limits(1):
        fit = (
            source if isinstance(source, Fit) else prior_fit(specification, source.to_pymc(), replicates, rng)
        )
        converged = prior or judge(fit).converged  # now, before the results take up memory
        records = Records.of(source.survey)
        shared = Latent(fit.community.thin(1).without_weak_pairs()).shared
        factors = {name: each.loadings.shape[1] for name, each in shared.items()}
        made = (kind(specification, records, factors, ci_prob, cores, progress) for kind in _DISCREPANCIES)
        chosen = [each for each in made if not (prior and each.of_residuals) and each.applies]
        # The priors' effects have seen no records, so a replicate keeps them all.
        kept = [tuple(e.name for e in specification.effects if prior or each.keeps(e)) for each in chosen]
        threads = min(cores, max(1, _CELLS // records.present.size))
        measured = _measure(fit, chosen, kept, replicates, rng, threads, progress)
        for each, names in zip(chosen, kept, strict=True):
            attrs = {
                "source": "priors" if prior else "posterior",
                "kept": "none" if prior else ", ".join(names) or "none",
                "ci_prob": float(ci_prob),
            }
            judged = each.judge(measured.pop(0))
            statistics |= {name: found.assign_attrs(attrs) for name, found in judged.items()}
    sentences = findings(statistics, specification, prior)
    if not converged:
        sentences.append("The chains have not converged, so all this may change. See jsdm.diagnose.")
    return Check(statistics, sentences, prior, int(replicates))


def _measure(
    fit: Fit,
    chosen: Sequence[Discrepancy],
    kept: list[Kept],
    count: int,
    rng: np.random.Generator,
    threads: int,
    progress: bool,
) -> list[np.ndarray]:
    """Each discrepancy's measures, with the replicates first."""
    chains, draws = fit.draws.sizes["chain"], fit.draws.sizes["draw"]
    rounds = min(-(-fit.draws.nbytes * count // (chains * draws * _BYTES)), draws, count)

    def measure(replicator: Replicator, task: tuple[int, np.random.Generator]) -> list[np.ndarray]:
        made, stream = replicator(*task), task[1]
        return [each.measure(made[names], stream) for each, names in zip(chosen, kept, strict=True)]

    found: list[list[np.ndarray]] = []
    with progress_bar(count, "Checking", unit="replicate", show=progress) as bar:
        for first in range(rounds):
            some = replace(fit.community, draws=fit.draws.isel(draw=slice(first, None, rounds)))
            size = len(range(first, count, rounds))
            work = partial(measure, Replicator(some, size, kept, rng))
            streams = np.random.default_rng(rng.integers(2**63)).spawn(size)
            found += on_threads(work, list(enumerate(streams)), [1] * size, bar, threads)
            del work  # before the next round copies its own draws
    return [np.stack(measures) for measures in zip(*found, strict=True)]
