"""Pairs that are associated only through a spatial field that no other species shares."""

import numpy as np
import pytest
from scipy import stats

import jsdm
from benchmarks.pairs.communities import CASES, among, pairs, surveyed
from jsdm.model.effects import OwnFields

PAIR = ("sp000", "sp001")
pytestmark = pytest.mark.filterwarnings("ignore::jsdm.ConvergenceWarning")


def own_fields(model):
    return [
        pair for each in model.specification.effects if isinstance(each, OwnFields) for pair in each.pairs
    ]


@pytest.fixture(scope="module")
def community():
    rng = np.random.default_rng(0)
    return surveyed(rng, np.eye(16), patchy=3, fields=among(3, *pairs(0.95)), intercepts=np.zeros(3))


@pytest.fixture(scope="module")
def fit(community):
    return jsdm.Model(community.survey, "~ wet").fit(seed=1, chains=2, draws=100, cores=1, progress=False)


def test_the_pair_keeps_its_correlation_as_its_own(community, fit):
    assert own_fields(fit) == [PAIR]
    table = jsdm.pairs(fit)
    first = table.iloc[0]
    assert table["sign"].tolist() == [1] + [0] * (len(table) - 1)
    assert (first["species_a"], first["species_b"]) == PAIR
    # About three posterior standard deviations, since the plot holds few patches.
    assert first["correlation"] == pytest.approx(community.correlation[0, 1], abs=0.25)
    assert first["correlation_own"] > 0.8 * first["correlation"]


def test_its_field_is_given_with_spatial_and_is_saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = jsdm.load(tmp_path / "fit.nc")
    assert loaded.specification.effects == fit.specification.effects
    unknown, known = (
        jsdm.odds_ratios(loaded, [PAIR], given=given)["log_odds_ratio"].sel(stat="median").median()
        for given in ((), "spatial")
    )
    assert abs(known) < unknown / 4
    assert "sp000 and sp001" in jsdm.methods(fit)
    assert "'sp000', 'sp001'" in repr(fit)


def test_it_is_spatial_in_correlations_and_ordinations_and_the_pairs_in_the_partition(fit):
    whole, spatial, local = (
        jsdm.correlations(fit, PAIR, effect=effect, summary=False)[..., 0, 1]
        for effect in (None, "spatial", "local")
    )
    np.testing.assert_allclose(spatial + local, whole, atol=1e-12)
    loadings = jsdm.ordination(fit, "spatial", summary=False)["loading"].sel(species=list(PAIR))
    np.testing.assert_allclose(loadings.prod("species").sum("axis"), spatial, atol=1e-6)
    parts = jsdm.partition_associations(fit, [PAIR])
    assert parts["component"].values.tolist() == ["environment", "spatial", "local", "pair", "total"]


def test_a_factor_and_its_nugget_are_one_axis(fit):
    found = jsdm.ordination(fit, summary=False)
    local = next(each for each in fit.specification.effects if each.name == "local")
    assert found.sizes["axis"] == local.factors + len(local.own_factors) + 1
    loadings, apart = found["loading"].to_numpy(), ~np.eye(16, dtype=bool)
    expected = jsdm.correlations(fit.community.without_weak_pairs(), summary=False).to_numpy()
    np.testing.assert_allclose((loadings @ loadings.mT)[..., apart], expected[..., apart], atol=1e-6)


def test_its_loadings_are_those_of_the_draws_for_any_species_asked_for(fit):
    own = fit.draws["own_fields_member_loadings"].isel(own_fields_factor=0).prod("own_fields_member")
    found = jsdm.correlations(fit, ["sp005", *PAIR[::-1]], effect="own_fields", summary=False)
    assert (found.sel(species="sp005", other="sp000") == 0).all()
    assert (np.sign(found.sel(species="sp000", other="sp001")) == np.sign(own)).all()


def test_species_that_are_patchy_apart_seldom_get_one_and_a_model_that_seeks_no_pairs_never(community):
    models = [
        jsdm.Model(CASES["a_few_patchy"](np.random.default_rng(seed)).survey, "~ wet") for seed in range(20)
    ]
    assert sum(bool(own_fields(model)) for model in models) <= stats.binom.isf(0.001, 20, 0.05)
    assert not own_fields(jsdm.Model(community.survey, "~ wet", [jsdm.Spatial(2), jsdm.Patches()]))
    stated = [jsdm.Spatial(2), jsdm.Patches(), jsdm.Local()]
    assert own_fields(jsdm.Model(community.survey, "~ wet", stated)) == [PAIR]
