"""How often changes are flagged and found, how their intervals cover, and how often one is false.

usage: python -m benchmarks.associations.simulations SITES SEEDS {local,default,alarms,named} [CASE ...]

Each survey is fitted with constant associations and checked, then fitted with the case's association formula.
Every fit is one chain. "local" has `Local` alone, which is all that the surveys need, and is quicker.
"alarms" is that without the second fit. "named" is the second alone, with both lone pairs named in advance.
SEEDS is a number of surveys, or a range such as 20:60.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import jsdm
from benchmarks.associations.communities import CASES, FOCAL, Case, simulated

QUIET = {"cores": 1, "progress": False}
ALONG = np.linspace(-0.9, 0.9, 7)
WAY = pd.DataFrame({"stress": ALONG, "x": 50 + 50 * ALONG, "y": 50.0})


def alarm(case: Case, survey: jsdm.Survey, effects: list | None, seed: int) -> dict:
    constant = jsdm.Model(survey, "~ stress", effects).fit(seed=seed, chains=1, draws=100, **QUIET)
    flagged = jsdm.check(constant, seed=seed, **QUIET)["changes"]["flagged"].to_series()
    return {"flagged": flagged[case.along] if case.along else flagged.any()}


def changes(case: Case, survey: jsdm.Survey, effects: list | None, seed: int) -> dict:
    model = jsdm.Model(survey, "~ stress", effects, association_formula=case.formula)
    fit = model.fit(seed=seed, chains=1, draws=200, **QUIET)

    reported = jsdm.pairs(fit, **QUIET).query("change_sign != 0")
    focal = (reported["species_a"] == FOCAL[0]) & (reported["species_b"] == FOCAL[1])
    shared = reported["species_a"].str[2:].astype(int) >= 4
    # The correlation falls with stress and to the east, so it rises from the south-east to the north-west.
    falls = np.where(reported["change_from"] == "south-east", 1, -1) == reported["change_sign"]
    true = shared if case.fading else focal & falls & bool(case.along)
    # The truth is the correlation about the true responses, so a curved one's curves are taken as known.
    found = jsdm.odds_ratios(fit, FOCAL, WAY, given=["curves"] if case.curved else [], **QUIET)[
        "correlation"
    ][0].to_pandas()
    truth = np.asarray(case.correlation(WAY))
    return {
        "found": true.any(),
        "reported": len(reported),
        "false": (~true).sum(),
        "covered": ((found["lower"] <= truth) & (truth <= found["upper"])).mean(),
        "error": np.abs(found["median"] - truth).mean(),
    }


def one_survey(case: Case, n_sites: int, seed: int, mode: str) -> dict:
    named = [FOCAL, ("sp2", "sp3")] if mode == "named" else None
    effects = None if mode == "default" else [jsdm.Local(own_factors=named)]
    given = case, simulated(case, n_sites, seed), effects, seed
    return ({} if mode == "named" else alarm(*given)) | ({} if mode == "alarms" else changes(*given))


def summary(runs: pd.DataFrame) -> str:
    parts = [f"{name} {runs[name].sum():.0f}" for name in ("flagged", "found") if name in runs]
    if len(parts) == 2:
        parts.append(f"both {(runs['flagged'] & runs['found']).sum()}")
    if "found" in runs:
        false, covered = runs["false"], runs["covered"]
        parts += [
            f"{false.sum()} false of {runs['reported'].sum()} reported in {(false > 0).sum()} surveys",
            f"covered {covered.mean():.0%} ± {covered.sem():.0%}",
            f"mean error {runs['error'].mean():.3f}",
        ]
    return ", ".join(parts)


def main(n_sites: int, seeds: range, mode: str, names: list[str]) -> None:
    warnings.simplefilter("ignore", jsdm.ConvergenceWarning)
    for name in names or CASES:
        runs = pd.DataFrame([one_survey(CASES[name], n_sites, seed, mode) for seed in seeds])
        print(f"{name}, {len(seeds)} surveys of {n_sites:,} sites, {mode}: {summary(runs)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), range(*map(int, sys.argv[2].split(":"))), sys.argv[3], sys.argv[4:])
