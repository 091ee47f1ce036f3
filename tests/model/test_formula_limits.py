import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.model.design import Design

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 200))).add_prefix("a")


def joined(sign, count):
    return sign.join(TABLE.columns[:count])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (joined("*", 60), "more than 2,000 terms"),
        (f"a0 - {joined('*', 60)}", "more than 2,000 terms"),
        (f"({joined('+', 200)})**3", "more than 2,000 terms"),
        (":".join([f"({joined('+', 200)})"] * 4), "more than 2,000 terms"),
        (joined(":", 7), "an interaction of 7 covariates. The limit is 6"),
        ("poly(a0, 50):poly(a1, 50):poly(a2, 50)", "has 125,000 columns, and the limit is 1,000"),
    ],
    ids=range(6),
)
def test_a_formula_that_would_explode_is_refused_before_it_does(formula, message):
    with pytest.raises(jsdm.InputError, match=message):
        Design(formula, TABLE)


@pytest.mark.parametrize(
    ("formula", "terms"), [(joined("*", 6), 64), (f"({joined('+', 12)})**3", 299)], ids=range(2)
)
def test_large_formulas_within_the_limits_keep_every_term(formula, terms):
    assert len(Design(formula, TABLE).terms) == terms
