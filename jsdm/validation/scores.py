"""Scores of held-out predictions: by species, by site and overall."""

import numpy as np
import pandas as pd

from jsdm.validation.held_out import Predictions


def _labelled(values: np.ndarray, records: pd.DataFrame) -> pd.DataFrame:
    """NaN where `records` is."""
    return pd.DataFrame(values, records.index, records.columns).where(records.notna())


def score_species(records: pd.DataFrame, predictions: Predictions) -> pd.DataFrame:
    """Means over the sites where each species was surveyed. AUC and Tjur's R² need both kinds of record."""
    probability, marginal, conditional = (_labelled(each, records) for each in predictions[:3])
    present, absent = records == 1, records == 0
    presences, absences = present.sum(), absent.sum()
    in_order = probability.rank().where(present).sum() - presences * (presences + 1) / 2
    return pd.DataFrame(
        {
            "presences": presences,
            "absences": absences,
            "log_score": marginal.mean(),
            "conditional_log_score": conditional.mean(),
            "gain": (conditional - marginal).mean(),
            "auc": in_order / (presences * absences).where(lambda pairs: pairs > 0),
            "tjur_r2": probability.where(present).mean() - probability.where(absent).mean(),
            "brier": ((probability - records) ** 2).mean(),
        }
    )


def score_sites(records: pd.DataFrame, predictions: Predictions) -> pd.DataFrame:
    """Sums over the species that were surveyed at each site."""
    probability, marginal, conditional = (_labelled(each, records) for each in predictions[:3])
    cells = {
        "log_score": marginal,
        "conditional_log_score": conditional,
        "gain": conditional - marginal,
        "brier": (probability - records) ** 2,
        "richness": records,
        "predicted_richness": probability,
    }
    table = pd.DataFrame({name: values.sum(axis=1, min_count=1) for name, values in cells.items()})
    table.insert(0, "records", records.count(axis=1))
    table.insert(2, "joint_log_score", predictions.joint)
    return table


def score_overall(by_site: pd.DataFrame, by_species: pd.DataFrame) -> pd.DataFrame:
    """Each score with its standard error, which takes the sites, or else the species, as independent."""
    sites = by_site[by_site["records"] > 0]
    sums = sites[["log_score", "joint_log_score", "conditional_log_score", "gain", "brier"]]
    counts = sites["records"]
    means = sums.sum() / counts.sum()
    by_record = {"estimate": means, "se": (sums - np.outer(counts, means)).sem() / counts.mean()}
    table = pd.concat([pd.DataFrame(by_record), _mean_and_error(by_species[["auc", "tjur_r2"]])])
    error = sites["predicted_richness"] - sites["richness"]
    richness = _mean_and_error(pd.DataFrame({"richness_error": error**2, "richness_bias": error}))
    squared, spread = richness.loc["richness_error"]
    richness.loc["richness_error"] = np.sqrt(squared), spread / (2 * np.sqrt(squared)) if squared else 0.0
    return pd.concat([table, richness]).rename_axis("score")


def _mean_and_error(values: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"estimate": values.mean(), "se": values.sem()})
