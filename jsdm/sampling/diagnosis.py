"""The verdict on whether a fit's chains can be trusted."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import pandas as pd

from jsdm.errors import ConvergenceWarning, listed, warn
from jsdm.model.effects.fitted import by_draw
from jsdm.numerics.mixing import mixing
from jsdm.posterior.batches import batches
from jsdm.posterior.confounding import confounding
from jsdm.posterior.contrasts import Contrasts
from jsdm.posterior.fit import Fit
from jsdm.posterior.latent import Latent

R_HAT, WORST_R_HAT, EFFECTIVE_SIZE, DIVERGENT = 1.01, 1.05, 400, 0.001
_MOST = 0.95
_LEAST_PAIRS = 300
_LEAST_DRAWS = 8
_CONFOUNDED = 0.25
_AT_ONCE = 256


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """How well the chains have mixed. Print it for the verdict in words.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each quantity judged: `quantity`, `species`, `other`, `r_hat`, `effective_size` and
        `tail_effective_size`. Those of the whole community have no species.
    chains, draws : int
        The chains, and the draws kept of each.
    divergences, transitions : int
        Of all chains after warm-up, thinned draws included.
    confounding : pandas.DataFrame
        For each spatial effect, the `share` of its variance between sites that the covariates explain, and
        the `term` that explains most. Printing mentions a share of a quarter or more.
    """

    table: pd.DataFrame
    chains: int
    draws: int
    divergences: int
    transitions: int
    confounding: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["share", "term"]))

    @property
    def _community(self) -> pd.DataFrame:
        return self.table[self.table["species"].isna()]

    @property
    def _of_species(self) -> pd.DataFrame:
        return self.table[self.table["species"].notna()]

    @property
    def mixed(self) -> bool:
        """Whether R-hat is at most 1.01, and the bulk and tail effective sizes are at least 400.

        That must hold for every quantity of the community. Those of species are so many that some miss by
        chance: 95% must meet each rule, and every R-hat must be at most 1.05.
        """
        passes = _passes(self._community).all(axis=None) and (_passes(self._of_species).mean() >= _MOST).all()
        return bool(passes and (self.table["r_hat"] <= WORST_R_HAT).all())

    @property
    def shortfall(self) -> float:
        """Roughly how many times as many draws would make them `mixed`."""
        return max(self.general_shortfall, 0.3 * EFFECTIVE_SIZE / self._of_species["effective_size"].min())

    @property
    def general_shortfall(self) -> float:
        """The same, but for the slowest twentieth of the species' quantities."""
        # R-hat is the stricter rule: it takes about these effective sizes to pass.
        community, species = self._community["effective_size"], self._of_species["effective_size"]
        return float(EFFECTIVE_SIZE / min(community.min() / 1.5, species.quantile(1 - _MOST) / 2))

    @property
    def smooth(self) -> bool:
        """Whether at most 0.1% of transitions diverged."""
        return self.divergences <= DIVERGENT * self.transitions

    @property
    def converged(self) -> bool:
        """Whether several chains are `mixed` and `smooth`."""
        return self.mixed and self.smooth and self.chains > 1

    def __repr__(self) -> str:
        verdict = "The chains have converged." if self.converged else "The chains have NOT converged."
        lines = [f"{verdict} ({self.chains} × {self.draws:,} draws; {len(self.table):,} quantities judged)"]
        if self.draws >= _LEAST_DRAWS:
            community, species = self._community, _passes(self._of_species).mean()
            lines += [
                f"  Community: the worst R-hat is {community['r_hat'].max():.3f} (at most {R_HAT}), and "
                f"the fewest effective draws {community['effective_size'].min():,.0f} in the bulk and "
                f"{community['tail_effective_size'].min():,.0f} in the tails (at least {EFFECTIVE_SIZE}).",
                f"  Species: {species['r_hat']:.1%} of R-hats, {species['bulk']:.1%} of bulk and "
                f"{species['tail']:.1%} of tail sizes meet the rules ({_MOST:.0%} must); the worst R-hat is "
                f"{self._of_species['r_hat'].max():.3f} (at most {WORST_R_HAT}).",
            ]
        lines.append(
            f"  Divergences: {self.divergences:,} of {self.transitions:,} (at most {DIVERGENT:.1%})."
        )
        return "\n".join(lines + self._advice())

    def _advice(self) -> list[str]:
        advice = []
        if self.chains == 1:
            advice.append("One chain cannot show that it has explored the posterior. Run four chains.")
        if not self.smooth:
            advice.append("Divergences bias the draws. Fit again with a higher target_accept=.")
        if not self.mixed and self.draws >= _LEAST_DRAWS:
            worst = self.table.sort_values("r_hat", ascending=False)
            species = worst[["species", "other"]].stack().dropna().unique()
            advice.append(f"The slowest quantity is {worst['quantity'].iloc[0]}.")
            advice.append(f"The slowest species are {listed(species[:3])}.")
        if not self.mixed:
            advice.append("Make more draws (for jsdm's own fits, with jsdm.extend), or try fewer factors.")
        for name, share, term in self.confounding[self.confounding["share"] >= _CONFOUNDED].itertuples():
            advice.append(
                f"The covariates, above all {term}, explain {share:.0%} of the {name!r} effect. The two are "
                "confounded: the priors decide much of the split, and so of coefficients, response curves "
                "and scenarios. Where it matters these give two readings. Report both."
            )
        if self.converged:
            advice.append("Next, jsdm.check tells whether the model fits and its factors are enough.")
        return advice


def diagnose(fit: Fit) -> Diagnosis:
    """Judge a fit on what its data identify.

    Those are the coefficients over each species' latent standard deviation, a fixed sample of correlations
    that covers every species, the community's means and spreads, and the effects' scales and sorted ranges.

    Parameters
    ----------
    fit : Fit

    Returns
    -------
    Diagnosis
        `.converged` is the verdict, and printing it gives the reasons and what to do. It also says
        when covariates are confounded with a spatial effect.

    Raises
    ------
    InputError
        If `fit` is not a `Fit`.

    Examples
    --------
    >>> verdict = jsdm.diagnose(fit)
    >>> verdict.table.columns.tolist()
    ['quantity', 'species', 'other', 'r_hat', 'effective_size', 'tail_effective_size']
    """
    return replace(judge(fit), confounding=confounding(fit))


def judge(fit: Fit) -> Diagnosis:
    """The verdict alone."""
    latent = Latent(fit.community.without_weak_pairs())  # whose independent draws would flatter the chains
    block, names, terms = latent.average_site(), latent.species, latent.design.terms
    enough = fit.draws.sizes["draw"] >= _LEAST_DRAWS

    def mixed(draws: np.ndarray) -> np.ndarray:
        by_chain = draws.reshape(-1, latent.chains, fit.draws.sizes["draw"])
        return np.transpose(mixing(by_chain)) if enough else np.full((len(by_chain), 3), np.nan)

    # A few species or pairs at a time, or the draws of thousands would be copied several times over.
    found = [
        mixed(latent.coefficients[some] / np.sqrt(block.variance(some)))
        for some in batches(len(names), _AT_ONCE)
    ]
    labels = [(f"the coefficient of {term} for {name}", name, None) for name in names for term in terms]
    if latent.shared:
        lone = [pair for effect in fit.specification.effects for pair in effect.lone_pairs]
        first, second = _pairs(len(names), [tuple(sorted(names.get_indexer(pair))) for pair in lone])
        found += [
            mixed(block.correlation(first[some], second[some])) for some in batches(len(first), _AT_ONCE)
        ]
        pairs = list(zip(names[first], names[second], strict=True))
        labels += [(f"the correlation of {one} and {other}", one, other) for one, other in pairs]
        if latent.association:
            contrasts = Contrasts(latent)
            found += [mixed(contrasts.changes(first[some], second[some])) for some in batches(len(first), 16)]
            labels += [
                (f"the change along {along} in the correlation of {one} and {other}", one, other)
                for one, other in pairs
                for along in contrasts.table["along"]
            ]
    for name, values in fit.idata["posterior"].to_dataset().drop_vars("beta").items():
        if enough and (values == values[0, 0]).all():  # a constant that a user has added
            continue
        found.append(mixed(by_draw(values, *map(str, values.dims[2:]))))
        entries = product(*(values[dim].to_numpy().astype(str) for dim in values.dims[2:]))
        own = [at for at, dim in enumerate(values.dims[2:]) if str(dim).endswith("species")]
        labels += [
            (f"{name}[{', '.join(entry)}]" if entry else str(name), entry[own[0]] if own else None, None)
            for entry in entries
        ]

    table = pd.DataFrame(labels, columns=["quantity", "species", "other"])
    table[["r_hat", "effective_size", "tail_effective_size"]] = np.concatenate(found)
    return Diagnosis(table, latent.chains, fit.draws.sizes["draw"], *_divergences(fit))


def warned(fit: Fit, verdict: Diagnosis | None = None) -> Fit:
    """The fit, after a warning if it has not converged."""
    if not (verdict := verdict or judge(fit)).converged:
        warn(str(verdict), ConvergenceWarning)
    return fit


def _passes(table: pd.DataFrame) -> pd.DataFrame:
    """Whether each quantity meets each of ArviZ's usual rules."""
    return pd.DataFrame(
        {
            "r_hat": table["r_hat"] <= R_HAT,
            "bulk": table["effective_size"] >= EFFECTIVE_SIZE,
            "tail": table["tail_effective_size"] >= EFFECTIVE_SIZE,
        }
    )


def _pairs(n_species: int, lone: list[tuple[int, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """The `lone` pairs; and neighbours on a shuffled ring of the species, then next neighbours, and so on."""
    ring = np.random.default_rng(0).permutation(n_species)
    steps = range(1, min(n_species // 2, max(2, -(-_LEAST_PAIRS // n_species))) + 1)
    pairs = {tuple(sorted(pair)) for step in steps for pair in zip(ring, np.roll(ring, step), strict=True)}
    first, second = np.array(sorted(pairs.union(lone)), int).reshape(-1, 2).T
    return first, second


def _divergences(fit: Fit) -> tuple[int, int]:
    if "sample_stats" not in fit.idata:
        return 0, fit.draws.sizes["chain"] * fit.draws.sizes["draw"]
    statistics = fit.idata["sample_stats"]
    if "transitions" not in statistics:
        return int(statistics["diverging"].sum()), statistics["diverging"].size
    return int(statistics["divergences"].sum()), int(statistics["transitions"].sum())
