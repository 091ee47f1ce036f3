"""The methods paragraph says what is true of a fit, and nothing that is not."""

import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from stated import small_survey, stated_fit

import jsdm
from jsdm.reporting.references import REFERENCES

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
TESTS = Path(__file__).parents[1]


def paragraph(fit):
    return jsdm.methods(fit).partition("\n")[0]


def test_it_follows_the_model_and_the_run():
    fit = jsdm.load(TESTS / "inference" / "format_1.nc")
    with pytest.warns(jsdm.ConvergenceWarning):
        text = jsdm.methods(fit)
    phrases = [
        "4 species at 24 sites (35 presences among 95 site-by-species records; 1 more had not been surveyed",
        "the formula ~ poly(elevation, 2) + habitat (4 terms",
        "a regression on traits (~ mass), and covaried along the phylogeny",
        "2 latent factors that varied in space",
        "1 latent factor for each level of route",
        "1 latent factor that varied over time (year)",
        "2 chains of Hamiltonian Monte Carlo (target acceptance rate 0.8, seed 1)",
        "for 50 warm-up and 10 further iterations",
        "Each iteration ended with Metropolis moves",
        "jsdm [version not recorded]",
        "The chains had NOT converged.",
        "signal ~ Beta(1, 1)",
    ]
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert not re.search("heavy tails|preliminary fit|factor of its own|delayed rejection", text)
    worst = float(re.search(r"R-hat \(.*?\) was ([\d.]+),", text)[1])
    assert 0 <= worst - jsdm.diagnose(fit).table["r_hat"].max() < 0.001
    assert "10 further iterations, and kept 5 draws of each, 10 in all" in paragraph(fit.thin(5))


def test_it_says_what_the_records_chose_and_what_it_cannot_know(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    text = paragraph(jsdm.load(tmp_path / "fit.nc"))
    assert "The number of spatial and local factors was set before sampling" in text
    assert "No pair or guild of species stood out" in text
    assert f"jsdm {version('jsdm')} and PyMC {version('pymc')}" in text
    assert "2 chains of [the sampler and its warm-up" in text
    assert not re.search("Hamiltonian|diverged|phylogeny|traits|surveyed", text)


def test_it_names_stated_pairs():
    text = paragraph(stated_fit(small_survey(), effects=[jsdm.Local(2, own_factors=[("sp1", "sp4")])]))
    assert re.search("named in advance, also had a factor of its own, .*: sp1 and sp4.", text)
    assert "there were no covariates" in text
    assert "preliminary" not in text


def test_it_says_what_else_a_preliminary_fit_chose():
    survey, rng = small_survey(300, 12), np.random.default_rng(0)
    survey.sites["route"] = np.arange(300) % 10
    latent = rng.normal(size=(300, 12)) + 1.5 * rng.normal(size=(10, 12))[survey.sites["route"]]
    latent[:, 0] = survey.sites["x"] - 50
    survey.occurrences[:] = (latent > 0).astype(float)
    text = paragraph(stated_fit(survey, effects=[jsdm.Group("route"), jsdm.Patches(10)]))
    assert "a value of each species' own for each level of route" in text
    assert re.search(r"own values for \w+ were included because a preliminary fit", text)
    assert "a wider prior on their spatial scales: sp0." in text


def test_it_cites_only_what_the_fit_used_and_lists_all_that_it_cites():
    values = np.random.default_rng(0).normal(size=(4, 4_000, 1, 6))
    fit = stated_fit(small_survey(), effects=[], chains=4, draws=4_000, coefficients=values)
    text, _, listed = jsdm.methods(fit).partition("\nReferences\n")
    assert "NOT converged" not in text
    cited = set(re.findall(r"([\w-]+) et al\. (\d{4})", text))
    assert {name for name, _ in cited} == {"Pollock", "Abril-Pla", "Vehtari"}
    assert set(re.findall(r"(?m)^([\w-]+) .*?\((\d{4})\)", listed)) == cited
    assert all("doi:10." in entry for entry in REFERENCES.values())


def test_hmscs_fit_is_described_as_hmscs():
    text = jsdm.methods(jsdm.from_hmsc(TESTS / "hmsc" / "gpp.rds"))
    assert (
        "2 latent factors for the level place that varied in space, as Gaussian predictive processes" in text
    )
    assert "Hmsc 3.3.7" in text
    assert "10 transient iterations and a thinning interval of 2" in text
    assert not re.search("PyMC|Hamiltonian|Priors|standardised before|heavy tails", text)


def test_it_shows_as_plain_text(fit):
    shown = repr(jsdm.methods(fit))
    assert shown.startswith("We analysed")
    assert max(map(len, shown.splitlines())) <= 100
