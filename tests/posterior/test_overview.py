"""A printed fit."""

from dataclasses import replace

import numpy as np
import xarray as xr
from bs4 import BeautifulSoup
from stated import small_survey, stated_fit

import jsdm


def test_it_says_what_was_fitted_and_what_the_records_chose(fit):
    text = " ".join(repr(fit).split())
    scale = np.quantile(fit.idata["posterior/local_scale"], [0.5, 0.025, 0.975])
    assert text.startswith("Fit of 6 species at 40 sites")
    assert f"{fit.survey.occurrences.sum(axis=None):.0f} presences in 240 surveyed cells" in text
    assert "formula ~ elevation + rain + habitat" in text
    local = "local 4 factors, the nuggets of spatial's; scale {:.2f} ({:.2f} to {:.2f})"
    assert "spatial 4 factors, chosen by the records" in text
    assert local.format(*scale) in text
    assert "no lone pair or guild stands out" in text
    assert "2 chains of 20" in text


def test_it_names_lone_pairs_and_still_fits_one_screen(fit):
    *others, local = fit.specification.effects
    sets = [(f"Genus species{n}", f"Genus other{n}") for n in range(40)]
    effects = (*others, replace(local, own_factors=sets))
    statistics = xr.Dataset({"diverging": (("chain", "draw"), np.eye(2, 20, dtype=bool))})
    many = jsdm.Fit.from_draws(
        replace(fit.specification, effects=effects), fit.draws, sample_stats=statistics
    )
    lines, text = repr(many).splitlines(), " ".join(repr(many).split())
    assert "chosen by the records, for each of: pair 'Genus species0', 'Genus other0';" in text
    assert "and 28 more" in text
    assert "2 divergences" in text
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100


def test_a_notebook_shows_the_users_text_as_text():
    survey, name = small_survey(), "<b>a & b</b>"
    survey.occurrences = survey.occurrences.rename(columns={"sp0": name})
    survey.sites = survey.sites.rename(columns={"rain": "<i>rain</i>", "habitat": "<u>"})
    effects = [jsdm.Group("<u>"), jsdm.Local(1, own_factors=[(name, "sp1")])]
    page = BeautifulSoup(stated_fit(survey, "~ `<i>rain</i>`", effects)._repr_html_(), "html.parser")
    assert {tag.name for tag in page.table.find_all()} == {"tr", "th", "td"}
    for text in name, "<i>rain</i>", "<u>", "as stated":
        assert text in page.table.text
