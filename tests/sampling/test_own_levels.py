"""Independent species that each have their own good and bad years, or transects."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from modes import AS_WRITTEN
from scipy.special import ndtr

import jsdm

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")
LEVELS = np.repeat(np.arange(15), 20)


def surveyed(by_level, seed=0):
    latent = by_level[LEVELS] + np.random.default_rng(seed).normal(size=(300, by_level.shape[1]))
    return jsdm.Survey(pd.DataFrame(latent > 0).add_prefix("sp"), pd.DataFrame({"year": 2000 + LEVELS}))


@pytest.mark.parametrize("effect", [jsdm.Group("year"), jsdm.Temporal("year")])
def test_they_get_no_sign_and_their_years_are_predicted(effect, tmp_path):
    by_level = np.random.default_rng(1).normal(0, 0.8, (15, 20))
    model = jsdm.Model(surveyed(by_level), "~ 1", [effect, jsdm.Local()])
    model.fit(seed=1, chains=2, draws=120, progress=False).save(tmp_path / "fit.nc")
    fit = jsdm.load(tmp_path / "fit.nc")
    assert not jsdm.pairs(fit)["sign"].any()
    shares = jsdm.partition_variance(fit).sel(stat="mean").mean("species")
    own, shared = shares.sel(component=[f"own_{effect.name}", effect.name]).to_numpy()
    assert own + shared == pytest.approx(0.64 / 1.64, abs=0.1)
    assert own > 2 * shared

    years = pd.DataFrame({"year": [*range(2000, 2015), 2100]})
    chance = (
        jsdm.predict(fit, years, given=effect.name).sel(stat="mean").transpose("site", "species").to_numpy()
    )
    # Twenty records give a probability to within about 0.1.
    assert np.sqrt(np.mean((chance[:15] - ndtr(by_level)) ** 2)) < 0.12
    averaged = jsdm.predict(fit, years, given=()).sel(stat="mean").isel(site=-1)
    np.testing.assert_allclose(chance[-1], averaged, atol=0.01)
    simulated = jsdm.simulate(fit, years, communities=2_000, seed=1).mean("community")
    np.testing.assert_allclose(simulated.transpose("site", "species"), chance, atol=0.055)
    assert "each species' own for each level of year" in str(jsdm.methods(fit))
    assert np.isfinite(jsdm.loo(fit).elpd)


def test_the_records_choose_a_groups_factors_and_add_nothing_where_levels_are_alike():
    rng, levels = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    latent = (rng.normal(size=(60, 4)) @ rng.normal(0, 0.7, (4, 30)))[levels] + rng.normal(size=(480, 30))
    survey = jsdm.Survey(pd.DataFrame(latent > 0).add_prefix("sp"), pd.DataFrame({"route": levels}))
    assert jsdm.Model(survey, "~ 1", [jsdm.Group("route")]).specification.effects[0].factors in (3, 4)
    assert jsdm.Model(survey, "~ 1", [jsdm.Group("route", factors=1)]).specification.effects[0].factors == 1
    for seed in range(5):
        model = jsdm.Model(surveyed(np.zeros((15, 20)), seed), "~ 1", [jsdm.Group("year")])
        assert [effect.factors for effect in model.specification.effects] == [2]


def test_what_all_levels_share_is_no_part_of_a_species_latent_variance():
    """The records cannot tell it from the intercept, so nor may the coefficients' prior."""
    rng = np.random.default_rng(1)
    own = rng.normal(0, 0.8, (15, 20))
    model = jsdm.Model(surveyed(own), "~ 1", [jsdm.Group("year", factors=1)]).to_pymc()
    held = {each: pm.draw(each, random_seed=1, mode=AS_WRITTEN) for each in model.free_RVs}
    intercepts = held.pop(model["coefficients"])

    def log_prior(shared):
        given = held | {model["own_group_year_loadings"]: own + shared}
        density = pm.logp(model["coefficients"], intercepts - shared)
        return density.eval(given, mode=AS_WRITTEN, on_unused_input="ignore")

    assert log_prior(rng.normal(0, 2, 20)) == pytest.approx(log_prior(0), rel=1e-4)
