"""How far the covariates and the spatial fields describe the same patterns."""

import numpy as np
import pandas as pd

from jsdm.posterior.fit import Fit
from jsdm.posterior.latent import Latent

_DRAWS = 10  # of each chain


def confounding(fit: Fit) -> pd.DataFrame:
    """For each spatial effect, the `share` of its variance between sites that the covariates explain.

    The share is an adjusted R², pooled over species and draws. `term` is the one that explains most alone.
    """
    latent, found = Latent(fit.thin(_DRAWS), joint=True), {}
    rows = latent.rows()
    (n_sites, n_terms), terms = rows.design.shape, rows.design[:, 1:] - rows.design[:, 1:].mean(0)
    for name, fitted in latent.effects.items():
        if not fitted.effect.needs_coordinates or not 1 < n_terms < n_sites:
            continue
        fields = np.atleast_3d(fitted.at(rows).values).transpose(2, 0, 1)
        fields, loadings = fields - fields.mean(1, keepdims=True), fitted.loadings.transpose(2, 0, 1)
        # The second half holds each term alone.
        directions = np.c_[np.linalg.qr(terms)[0], terms / np.linalg.norm(terms, axis=0)]
        squares, along = loadings.mT @ loadings, directions.T @ fields
        together, alone = np.split((along @ squares * along).sum((0, 2)), 2)
        left = 1 - together.sum() / (fields.mT @ fields * squares).sum()
        found[name] = (
            1 - left * (n_sites - 1) / (n_sites - n_terms),
            latent.design.terms[1 + alone.argmax()],
        )
    return pd.DataFrame.from_dict(found, orient="index", columns=["share", "term"])
