"""The factors that a survey's records choose, before any sampling."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import ndtr
from scipy.stats import binom
from stated import small_survey, stated_fit

import jsdm
from benchmarks.pairs.communities import CASES, among, dense, pairs, surveyed
from jsdm.model.own_sets import Scores, find_sets, joined
from jsdm.model.patchiness import of_patterns, patchy_together

pytestmark = pytest.mark.filterwarnings("ignore::jsdm.InputNotice")


def made(case, seed=0):
    return CASES[case](np.random.default_rng(seed))


def local_of(community, effects=None):
    return next(
        x for x in jsdm.Model(community.survey, "~ wet", effects).specification.effects if x.name == "local"
    )


def members(local):
    return {tuple(int(name[2:]) for name in names) for names in local.own_sets}


@pytest.mark.parametrize("case", ["ten_pairs", "no_coordinates"])
def test_nine_in_ten_lone_pairs_are_found_and_few_others(case):
    true, found = (
        {(at, at + 1) for at in range(0, 20, 2)},
        [members(local_of(made(case, s))) for s in range(10)],
    )
    assert sum(len(true & each) for each in found) >= 90
    assert sum(len(each - true) for each in found) <= 10


def test_guilds_are_found_whole_and_pairs_beside_shared_factors():
    guilds = {tuple(range(at, at + 5)) for at in range(0, 60, 5)}
    assert len(guilds & members(local_of(made("twelve_guilds")))) >= 11
    assert {(0, 1), (2, 3), (4, 5), (6, 7)} <= members(local_of(made("pairs_beside_factors")))


@pytest.mark.parametrize("case", ["none", "a_few_patchy", "all_patchy"])
def test_independent_species_seldom_get_a_factor(case):
    found = [local_of(made(case, seed)) for seed in range(20)]
    assert {local.factors for local in found} == {5 + 3}
    assert sum(bool(local.own_sets) for local in found) <= 3  # at 2%, more has a chance of 0.0006


def test_rare_species_that_met_by_chance_get_no_factor():
    rng = np.random.default_rng(0)
    survey = jsdm.Survey(pd.DataFrame((rng.random((300, 150)) < 0.01).astype(int)))
    assert jsdm.Model(survey).specification.effects[0].own_sets == ()


def test_the_number_of_factors_follows_the_records_unless_it_is_stated():
    community = made("many_factors")
    assert local_of(community, [jsdm.Local()]).factors in (9, 10)
    assert local_of(community, [jsdm.Local(2)]).factors == 2
    assert "the records chose the number" in repr(jsdm.Model(community.survey, "~ wet"))
    assert "the records chose the number" not in repr(jsdm.Model(community.survey, "~ wet", [jsdm.Local(2)]))


def test_spatial_factors_are_counted_as_spatial():
    rng = np.random.default_rng(0)
    community = surveyed(rng, np.eye(80), 600, patchy=80, spatial_share=0.7, fields=dense(rng, 80, 9))
    effects = [jsdm.Spatial(), jsdm.Patches(), jsdm.Local(nugget=False)]
    spatial, _, local = jsdm.Model(community.survey, "~ wet", effects).specification.effects
    assert 6 <= spatial.factors <= 10
    assert local.factors == 3


@pytest.mark.parametrize(
    ("effects", "options", "expected"),
    [
        ([jsdm.Spatial(), jsdm.Local()], {}, (4, 4, True)),
        ([jsdm.Local(), jsdm.Spatial()], {}, (4, 4, True)),
        ([jsdm.Spatial(2), jsdm.Local(nugget=True)], {}, (2, 2, True)),
        ([jsdm.Spatial(), jsdm.Local(2, nugget=True)], {}, (2, 2, True)),
        ([jsdm.Spatial(2), jsdm.Local()], {}, (2, 1, None)),
        ([jsdm.Spatial(), jsdm.Local(2)], {}, (3, 2, None)),
        ([jsdm.Spatial(species_spread=0), jsdm.Local()], {}, (3, 1, None)),
        ([jsdm.Spatial(), jsdm.Local()], {"association_formula": "~ rain"}, (3, 1, None)),
    ],
)
def test_local_factors_are_nuggets_unless_something_stated_rules_it_out(effects, options, expected):
    def chosen(effects):
        found = {
            x.name: x for x in jsdm.Model(small_survey(), "~ 1", effects, **options).specification.effects
        }
        return (found["spatial"].factors, found["local"].factors, found["local"].nugget), found.values()

    first, filled = chosen(effects)
    assert first == expected
    assert chosen([effect.unfitted() for effect in filled])[0] == expected


@pytest.mark.parametrize("counts", [(2, None), (None, 2)])
def test_a_stated_number_of_fields_with_nuggets_is_not_put_down_to_the_records(counts):
    effects = [jsdm.Spatial(counts[0]), jsdm.Local(counts[1], nugget=True)]
    assert "chose the number" not in repr(jsdm.Model(small_survey(), "~ 1", effects))


@pytest.mark.parametrize("settings", [{"factors": 1}, {"factor_spread": 0}])
def test_nuggets_of_factors_that_have_one_scale(settings):
    effects = [jsdm.Spatial(**settings), jsdm.Local(nugget=True, **settings)]
    built = jsdm.Model(small_survey(), "~ 1", effects).to_pymc()
    names = ["spatial_loadings", "spatial_scale", "local_loadings", "local_scale"]
    fields, scale, nuggets, own = pm.draw([built[x] for x in names], random_seed=0, mode="FAST_COMPILE")
    np.testing.assert_allclose(nuggets / own, fields / scale)


@pytest.mark.parametrize("others", [[], [jsdm.Spatial(3)], [jsdm.Spatial(factor_spread=0)]])
def test_nuggets_need_a_spatial_effect_that_suits_them(others):
    with pytest.raises(jsdm.InputError, match=r"nugget=True\) needs a Spatial effect with the same factors"):
        jsdm.Model(small_survey(), "~ 1", [*others, jsdm.Local(2, nugget=True)])


def test_a_pair_that_shares_only_a_field_gets_no_local_factor():
    rng = np.random.default_rng(0)
    community = surveyed(
        rng, among(20, np.eye(2), *pairs(0.8)), 1_000, patchy=2, fields=among(2, *pairs(0.95))
    )
    assert members(local_of(community)) == {(2, 3)}
    assert members(local_of(community, [jsdm.Local()])) == {(0, 1), (2, 3)}


def test_other_records_choose_again_and_stated_sets_stay():
    local = local_of(made("one_pair"))
    assert "pair 'sp000', 'sp001'" in "\n".join(local.describe())
    assert local_of(made("none"), [local.unfitted()]).own_sets == ()
    stated = local_of(made("none"), [jsdm.Local(own_factors=[["sp003", "sp004"]])])
    assert members(stated) == members(stated.unfitted()) == {(3, 4)}


def test_gaps_in_the_records_hide_no_pair():
    rng = np.random.default_rng(0)
    survey = surveyed(rng, among(20, *pairs(0.8)), 500).survey
    survey.occurrences = survey.occurrences.mask(rng.random((500, 20)) < 0.2)
    assert ("sp000", "sp001") in jsdm.Model(survey, "~ wet").specification.effects[-1].own_sets


@pytest.mark.parametrize("sets", [("sp0", "sp1"), [("sp0", "sp0")], [("sp0",)], 3])
def test_malformed_sets_are_refused(sets):
    with pytest.raises(jsdm.InputError, match="own_factors= lists sets of two or more"):
        jsdm.Local(own_factors=sets)


def test_an_unknown_species_or_spread_is_refused():
    with pytest.raises(jsdm.InputError, match="species in own_factors=: 'sp9'"):
        jsdm.Model(small_survey(), effects=jsdm.Local(own_factors=[("sp0", "sp9")]))
    with pytest.raises(jsdm.InputError, match="species_spread= must be a number from 0 to 2"):
        jsdm.Patches(species_spread=-1)


def test_own_factors_give_their_closed_forms_in_every_result(tmp_path):
    local = jsdm.Local(1, own_factors=[("sp1", "sp0"), ("sp2", "sp3", "sp4")])
    shared, strengths = np.array([0.5, 0.5, 0, 0, 0, 1.0]), np.array([-2.0, 1, 1, -1])
    stated = {"local_loadings": shared, "local_own_strengths": strengths, "coefficients": 0.3}
    stated_fit(small_survey(), effects=[local], **stated).save(tmp_path / "fit.nc")
    fit = jsdm.load(tmp_path / "fit.nc")
    own = -2 * np.sqrt(4.25 / (5 * 5.25)) / 1.25
    table = jsdm.pairs(fit).set_index(["species_a", "species_b"])
    columns = ["correlation", "correlation_shared", "correlation_own"]
    np.testing.assert_allclose(table.loc[("sp0", "sp1"), columns].astype(float), [0.2 + own, 0.2, own])
    np.testing.assert_allclose(table.loc[("sp2", "sp4"), columns].astype(float), [-0.5, -0.5, 0])
    parts = jsdm.partition_associations(fit, [("sp0", "sp1")]).sel(stat="mean")[0].to_series()
    assert parts.to_dict() == pytest.approx({"environment": 0, "local": 0.2, "pair": own, "total": 0.2 + own})
    # A factor of its own leaves a species' probability alone.
    chances = jsdm.predict(fit, given=()).sel(stat="mean")[0]
    np.testing.assert_allclose(chances, ndtr(0.3 / np.sqrt(1 + shared**2)), rtol=1e-6)
    both = jsdm.joint_probabilities(fit, [("sp0", "sp1")], given=())["p11"].sel(stat="mean").mean()
    simulated = jsdm.simulate(fit, communities=500, given=(), seed=1).to_numpy()
    assert (simulated[..., 0] * simulated[..., 1]).mean() == pytest.approx(
        both, abs=4 * 0.5 / np.sqrt(20_000)
    )
    judged = jsdm.diagnose(fit).table["quantity"]
    assert "the correlation of sp0 and sp1" in set(judged)


@pytest.mark.parametrize("design", ["group", "time", "revisits"])
def test_species_that_each_differ_between_levels_are_no_pairs_but_a_true_pair_is(design):
    levels, found = np.repeat(np.arange(30), 10), []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        latent = rng.multivariate_normal(np.zeros(20), among(20, *pairs(-0.9)), 300)
        records = pd.DataFrame(latent + rng.normal(size=(30, 20))[levels] > 0).add_prefix("sp")
        sites = pd.DataFrame(rng.uniform(0, 100, (30, 2))[levels], columns=["x", "y"]).assign(level=levels)
        effects = {
            "group": [jsdm.Group("level"), jsdm.Local()],
            "time": [jsdm.Temporal("level"), jsdm.Local()],
        }
        model = jsdm.Model(jsdm.Survey(records, sites, coords=("x", "y")), "~ 1", effects.get(design))
        found += next(each for each in model.specification.effects if each.name == "local").own_sets
    assert found.count(("sp0", "sp1")) >= 4
    assert len(found) - found.count(("sp0", "sp1")) <= 1  # each survey has about a 4% chance of one


def test_species_that_were_never_surveyed_together_are_no_pairs():
    for seed in range(5):
        survey = surveyed(np.random.default_rng(seed), np.eye(20)).survey
        records = survey.occurrences.astype(float)
        records.iloc[:150, :10] = records.iloc[150:, 10:] = np.nan
        model = jsdm.Model(jsdm.Survey(records, survey.sites, coords=("x", "y")))
        first_half = [
            {name < "sp010" for name in names} for names in model.specification.effects[-1].own_sets
        ]
        assert all(len(halves) == 1 for halves in first_half)


def test_only_species_far_patchier_than_most_get_a_wider_prior():
    few, every = (CASES[case](np.random.default_rng(0)).survey for case in ("spatial_pairs", "all_patchy"))
    model = jsdm.Model(few, "~ wet")
    assert "species_spread of 1.5: 'sp000', 'sp001', 'sp002', 'sp003'" in repr(model)
    for effect in ("spatial", "patches"):
        assert model.to_pymc()[f"{effect}_species_spread"].get_value().tolist() == [1.5] * 4 + [0.6] * 26
    assert "Unusually patchy" not in repr(jsdm.Model(every, "~ wet"))


def test_strong_factors_at_thousands_of_sites_leave_no_false_sets():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(6_000, 3)) @ rng.normal(0, 1.3, (3, 30)) + rng.normal(size=(6_000, 30))
    survey = jsdm.Survey(pd.DataFrame(latent > rng.uniform(1, 4, 30)).add_prefix("sp"))
    (local,) = jsdm.Model(survey).specification.effects
    assert local.factors == 6
    assert sum(map(len, local.own_sets)) <= 4


def test_a_guild_beyond_the_usual_size_is_found_once():
    z = among(40, np.ones((16, 16))) - np.eye(40)
    assert find_sets(Scores(6 * z, 0.5 * z), 0.02) == [list(range(16))]


@pytest.mark.parametrize("size", [30, 60])
def test_a_noisy_large_guild_leaves_no_copies_of_its_parts(size):
    noise = np.triu(np.random.default_rng(0).normal(size=(200, 200)), 1)
    z = 8 * (among(200, np.ones((size, size))) - np.eye(200)) + noise + noise.T
    guilds = [each for each in find_sets(Scores(z, z / 10), 0.02) if len(each) > 2]
    assert guilds == [list(range(size))]


def test_a_guild_is_kept_if_only_its_second_pair_stands_out():
    z = among(50, np.ones((13, 13))) - np.eye(50)  # the first two limits are 4.31 and 4.15
    assert find_sets(Scores(4.23 * z, 0.5 * z), 0.02) == [list(range(13))]


@pytest.mark.parametrize("decay", [1, 2])
def test_unrelated_fields_are_seldom_paired_however_broad(decay):
    rng, information = np.random.default_rng(0), np.ones((60, 6))
    basis, sd = of_patterns(np.eye(60)), np.sqrt(1 + 300 / np.arange(1, 61)[:, None] ** decay)
    paired = [patchy_together(rng.normal(0, sd, (60, 6)), information, basis, 0.05) for _ in range(600)]
    assert sum(map(bool, paired)) <= binom.ppf(0.999, 600, 0.05)
    score = rng.normal(0, sd, (60, 6))
    score[:, 4] = rng.normal(score[:, 1], 0.3)
    assert [1, 4] in patchy_together(score, information, basis, 0.05)


def test_sets_with_a_species_in_common_are_joined():
    assert joined([[0, 1], [5, 6], [2, 3], [3, 1]]) == [[5, 6], [0, 1, 2, 3]]
