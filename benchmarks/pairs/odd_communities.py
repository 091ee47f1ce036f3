"""Default fits of the communities in `communities.py`, whose truth is known.

usage: python -m benchmarks.pairs.odd_communities [CASE ...] [--seeds N ...] [--draws N] [--hmsc] [--out CSV]

The case `strengths` stands for lone pairs from 0.2 to 0.9, at 100, 300 and 1,000 sites.

Of the strong pairs (|ρ| >= 0.5, or else the strongest), `kept` is the median estimate over the truth,
`covered` the share of 95% intervals that hold the truth, and `signed` the share given the right sign. `false`
is the share of all signs that are wrong, and `any_sign` that of surveys with a sign. `slopes` is the share of
slopes' intervals that hold the truth, and `first_slope` that of the first species' alone.

With --draws, two chains make so many draws each whatever the verdict, which is far quicker.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri

import jsdm
from benchmarks.pairs.communities import CASES, STRENGTHS, Community

THRESHOLD = 0.1  # that of jsdm.pairs


def score(community: Community, lower: np.ndarray, median: np.ndarray, upper: np.ndarray) -> dict:
    """Counts from the correlations' 95% intervals, each (species, species)."""
    pairs = np.triu_indices(len(median), 1)
    truth, lower, median, upper = (each[pairs] for each in (community.correlation, lower, median, upper))
    strong = (np.abs(truth) >= min(0.5, np.abs(truth).max())) & (truth != 0)
    sign = (lower > THRESHOLD).astype(int) - (upper < -THRESHOLD)
    covered = (lower <= truth) & (truth <= upper)
    return {
        "strong": strong.sum(),
        "kept": np.median(median[strong] / truth[strong]) if strong.any() else np.nan,
        "covered": covered[strong].sum(),
        "signed": (sign == np.sign(truth))[strong].sum(),
        "signs": (sign != 0).sum(),
        "false": ((sign != 0) & (sign != np.sign(truth))).sum(),
        "first_pair": median[0],
        "first_covered": covered[0],
        "first_signed": sign[0] == np.sign(truth[0]),
    }


def with_jsdm(community: Community, draws: int | None = None, **options) -> tuple[jsdm.Fit, dict]:
    """A fit and its scores."""
    began, effort = time.process_time(), {"chains": 2, "draws": draws} if draws else {}
    fit = jsdm.Model(community.survey, "~ wet", **options).fit(seed=1, cores=1, progress=False, **effort)
    seconds, found = time.process_time() - began, jsdm.correlations(fit, cores=1, progress=False)
    chance = jsdm.predict(fit, pd.DataFrame({"wet": [0.0, 1.0]}), given=(), summary=False, progress=False)
    slopes = ndtri(chance.isel(site=1)) - ndtri(chance.isel(site=0))
    lower, upper = slopes.quantile([0.025, 0.975], ("chain", "draw")).to_numpy()
    held = (lower <= community.slopes) & (community.slopes <= upper)
    return fit, score(
        community, *(found.sel(stat=stat).to_numpy() for stat in ("lower", "median", "upper"))
    ) | {
        "slopes": held.mean(),
        "first_slope": held[0],
        "converged": jsdm.diagnose(fit).converged,
        "seconds": seconds,
    }


def with_hmsc(community: Community) -> dict:
    """The scores of one short chain of Hmsc, with its default priors and one level of sites."""
    with tempfile.TemporaryDirectory() as name:
        folder, began = Path(name), time.monotonic()
        community.survey.occurrences.to_csv(folder / "occurrences.csv", index=False)
        community.survey.sites.to_csv(folder / "sites.csv", index=False)
        subprocess.run(
            ["Rscript", Path(__file__).with_name("hmsc.R"), folder], check=True, capture_output=True
        )
        bounds = np.loadtxt(folder / "correlations.txt").reshape(3, *community.correlation.shape)
    return score(community, *bounds) | {"seconds": time.monotonic() - began}


def _number(case: str) -> int:
    """With one seed the strengths would share their unrelated species, and so any false sign."""
    return list(STRENGTHS).index(case) if case in STRENGTHS else 0


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each case."""
    cases = rows.assign(any_sign=rows["signs"] > 0).groupby("case", sort=False)
    sums, means = cases.sum(numeric_only=True), cases.mean(numeric_only=True)
    shares = {name: sums[name] / sums["strong"] for name in ("covered", "signed")}
    table = pd.DataFrame({"seeds": cases.size(), "kept": cases["kept"].median(), **shares})
    table["false"] = sums["false"].astype(str) + " of " + sums["signs"].astype(str)
    return table.join(means.drop(columns=["seed", "strong", "signs", *table], errors="ignore"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--draws", type=int)
    parser.add_argument("--hmsc", action="store_true")
    parser.add_argument("--out", help="a file for each fit's own row")
    given, rows = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for seed in given.seeds:
        for case in STRENGTHS if given.cases == ["strengths"] else given.cases:
            community = (CASES | STRENGTHS)[case](np.random.default_rng(seed + 1_000 * _number(case)))
            scores = with_hmsc(community) if given.hmsc else with_jsdm(community, given.draws)[1]
            rows.append({"case": case, "seed": seed} | scores)
            if given.out:
                pd.DataFrame(rows).to_csv(given.out, index=False)
    print(summary(pd.DataFrame(rows)).to_string(float_format="%.2f"))
