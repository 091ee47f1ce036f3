import io
from itertools import combinations, pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.colors import LogNorm
from matplotlib.text import Text
from stated import small_survey, stated_fit

import jsdm
from jsdm import InputError, plot
from jsdm.plot import words

PAIRS = [("sp0", "sp1"), ("sp4", "sp2")]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def shown(ax):
    """The raster on the axes, north up."""
    return ax.images[0].get_array().filled(np.nan)[::-1]


def test_the_three_panels(mapped, raster):
    surface = jsdm.odds_ratios(mapped, PAIRS, raster)
    both = jsdm.joint_probabilities(mapped, [("sp2", "sp4"), ("sp0", "sp1")], raster)
    settings = dict(plt.rcParams)
    axes = plot.odds_ratio_map(surface, joint=both, negligible=0)
    assert axes.shape == (2, 3)
    assert dict(plt.rcParams) == settings
    ratio, spread, joint = axes[1]
    logs = surface["log_odds_ratio"][1]
    np.testing.assert_allclose(shown(ratio), surface["odds_ratio"][1])
    np.testing.assert_allclose(shown(spread), np.exp(logs.sel(stat="upper") - logs.sel(stat="lower")))
    np.testing.assert_allclose(shown(joint), both["p11"][0].sel(stat="mean"))
    assert isinstance(ratio.images[0].norm, LogNorm)
    assert ratio.images[0].get_extent() == [0, 96, 1.5, 100.5]
    assert ratio.get_aspect() == 1
    hatched = next(patch for patch in ratio.patches if "/" in patch.get_hatch())
    np.testing.assert_allclose(hatched.get_path().get_extents().extents, [56, 34.5, 64, 45.5])
    wanted = {"sp4 × sp2", "allowing for the covariates", "allowing for the covariates and location", "f"}
    assert wanted <= {" ".join(text.split()) for text in texts(ratio.figure)}
    rho = jsdm.pairs(mapped, PAIRS[1]).iloc[0]
    stated = "{correlation:.2f} (95% interval {correlation_lower:.2f} to {correlation_upper:.2f})".format(
        **rho
    )
    assert f"constant in this model, at {stated}".replace("-", "−") in " ".join(texts(ratio.figure))


def test_sites_show_what_was_recorded(raster, tmp_path):
    plain = small_survey()
    records, sites = plain.occurrences.astype(float), plain.sites.copy()
    records.iloc[5, 4], sites.iloc[7, :2] = np.nan, sites.iloc[3, :2]
    fit = stated_fit(jsdm.Survey(records, sites, coords=("x", "y")), "~ rain")
    jsdm.write_raster(jsdm.odds_ratios(fit, PAIRS, raster), tmp_path / "surface.nc")
    surface = xr.load_dataset(tmp_path / "surface.nc").isel(pair=1)
    one = plot.map(jsdm.predict(fit, raster).sel(species="sp4"))[0]
    for ax, count, labels in [
        (
            plot.odds_ratio_map(surface)[0, 2],
            records["sp4"] + records["sp2"],
            ["Neither recorded", "One of the two", "Both recorded"],
        ),
        (one, records["sp4"], ["Not recorded", "Recorded"]),
    ]:
        marks = {each.get_label(): set(map(tuple, each.get_offsets().data)) for each in ax.collections}
        places = sites.groupby(count)[["x", "y"]]
        assert marks == {labels[int(n)]: set(map(tuple, own.to_numpy())) for n, own in places}
        assert set(labels) <= set(texts(ax.figure))


@pytest.mark.parametrize(("other", "colours"), [(1.0, "YlOrRd"), (-1.0, "YlGnBu_r")])
def test_a_pair_on_one_side_of_one_spans_a_one_sided_scale(other, colours, raster):
    values = {"coefficients": [[-1.2] * 6, [1.5] * 6], "local_loadings": [1.0, other, 0, 0, 0, 0]}
    fit = stated_fit(small_survey(), "~ rain", [jsdm.Local(1)], **values)
    ax = plot.odds_ratio_map(jsdm.odds_ratios(fit, PAIRS[:1], raster * 0.7), negligible=0)[0, 0]
    image, cells = ax.images[0], shown(ax)
    assert image.cmap.name == colours
    assert (image.norm.vmin > 1, image.norm.vmax > 1) == (other > 0, other > 0)
    assert np.nanmin(image.norm(cells)) < 0.05 < 0.95 < np.nanmax(image.norm(cells))
    assert not any("uncertain" in text for text in texts(ax.figure))


def test_cells_where_a_species_is_unlikely_are_grey_and_do_not_set_the_scale(raster):
    coefficients = [[0.0] * 6, [0.9, 0, 0, 0, 0, 0]]
    fit = stated_fit(small_survey(), "~ rain", [jsdm.Local(1)], coefficients=coefficients, local_loadings=1.0)
    grid = raster.assign(rain=xr.full_like(raster["rain"], 800).where(raster["x"] > 30, -2500))
    surface = jsdm.odds_ratios(fit, PAIRS[:1], grid)
    rare = (jsdm.predict(fit, grid, species="sp0")[:, :, 0, 0] < 0.05).to_numpy()
    ax = plot.odds_ratio_map(surface)[0, 0]
    assert rare.sum() == 36
    np.testing.assert_array_equal(np.isnan(shown(ax)), rare)
    np.testing.assert_array_equal(~ax.images[1].get_array().mask[::-1], rare)
    assert ax.images[0].norm.vmax < surface["odds_ratio"][0].to_numpy()[rare].min()
    assert "Either species' probability below 5%" in texts(ax.figure)
    assert len(plot.odds_ratio_map(surface, negligible=0)[0, 0].images) == 1


def test_grey_uses_the_fields_that_the_odds_ratio_averages_over(raster):
    values = {"coefficients": 0.0, "spatial_loadings": [[4.0, 0.5, 0, 0, 0, 0]], "spatial_position": 0.9}
    fit = stated_fit(small_survey(), "~ 1", [jsdm.Spatial(1)], **values)
    surface = jsdm.odds_ratios(fit, PAIRS[:1], raster)
    known = jsdm.predict(fit, raster, species=PAIRS[0]).sel(stat="mean").min("species")
    np.testing.assert_allclose((surface["p11"] + surface["p10"]).sel(stat="mean").min(), 0.5)
    np.testing.assert_allclose(surface["rarer_probability"][0], known)
    assert 0 < (known < 0.05).sum() < known.size
    axes = plot.odds_ratio_map(surface)[0]
    np.testing.assert_array_equal(np.isnan(shown(axes[0])), known < 0.05)
    both = jsdm.joint_probabilities(fit, PAIRS[:1], raster)["p11"].sel(stat="mean")[0]
    np.testing.assert_allclose(shown(axes[2]), both, atol=1e-6)
    assert "allowing for the covariates and shared spatial patterns" in " ".join(
        texts(axes[2].figure)
    ).replace("\n", " ")
    assert "p11_known" not in jsdm.odds_ratios(fit, PAIRS[:1], raster, given="spatial")


@pytest.mark.parametrize(
    ("stretch", "bar"), [((1, 1), "20 m"), ((0.025, 0.1), "0.5 m"), ((900, 200), "20 km")]
)
def test_ticks_never_collide_and_the_scale_bar_is_true(stretch, bar, raster):
    plain, origin = small_survey(), 4_871_000 * (stretch[0] > 1)
    sites = origin + plain.sites[["x", "y"]] * list(stretch)
    fit = stated_fit(jsdm.Survey(plain.occurrences, sites, coords=("x", "y")))
    grid = xr.Dataset(
        coords={name: origin + raster[name] * by for name, by in zip("xy", stretch, strict=True)}
    )
    surface = jsdm.odds_ratios(fit, PAIRS[:1], grid, given="spatial")
    for ax in None, plt.subplots(1, 3, figsize=(4, 2))[1]:
        first = plot.odds_ratio_map(surface, ax=ax, units="m")[0, 0]
        first.figure.draw_without_rendering()
        for group in first.figure.axes if ax is None else [first], first.child_axes:
            labels = [x for each in group for x in (*each.get_xticklabels(), *each.get_yticklabels())]
            boxes = [label.get_window_extent() for label in labels]
            assert boxes
            assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
        (line,) = first.lines
        assert bar in texts(first.figure)
        assert np.ptp(line.get_xdata()) == pytest.approx(float(bar.split()[0]) * (1000 if "km" in bar else 1))


def test_richness_colours_span_the_values(mapped, raster):
    (ax,) = plot.map(jsdm.richness(mapped, raster, communities=0))
    assert 0 < np.nanmin(shown(ax)) <= ax.images[0].norm.vmin < np.nanmedian(shown(ax))


@pytest.mark.parametrize(
    ("term", "label"),
    [
        ("poly(WatrCont, 2)[1]", "WatrCont, linear"),
        (
            "poly(log(degree_days), 2)[2]:habitat[T.wet: bog]",
            "log(degree days), quadratic × habitat: wet: bog",
        ),
        ("bs(rain, df=4)[3]", "rain, spline 3"),
        ("C(age)[T.2]", "age: 2"),
        ("I(slope ** 2)", "slope²"),
        ("`soil pH`", "soil pH"),
    ],
)
def test_terms_in_a_readers_words(term, label):
    assert words.term(term) == label


def test_a_lattice_is_a_raster_and_scattered_sites_are_points(mapped, raster):
    table = raster.to_dataframe().dropna().reset_index().sample(frac=1, random_state=0)
    expected = jsdm.predict(mapped, raster, species="sp0")[:, :, 0, 0]
    np.testing.assert_allclose(shown(plot.map(jsdm.predict(mapped, table, species="sp0"))[0]), expected)
    fitted = jsdm.predict(mapped, species="sp0")
    (ax,) = plot.map(fitted, stat="upper")
    assert not ax.images
    np.testing.assert_array_equal(ax.collections[0].get_array(), fitted.sel(stat="upper")[:, 0])
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), mapped.survey.sites[["x", "y"]])
    assert any("fitted values" in text for text in texts(ax.figure))


def test_degrees_across_the_antimeridian():
    plain = small_survey()
    sites = pd.DataFrame(
        {"lon": (plain.sites["x"] / 25 + 358) % 360 - 180, "lat": 59 + plain.sites["y"] / 50}
    )
    fit = stated_fit(jsdm.Survey(plain.occurrences, sites, lonlat=("lon", "lat")))
    grid = xr.Dataset(coords={"lat": [59.5, 60.5], "lon": [-179.5, -178.5, 178.5, 179.5]})
    found = jsdm.predict(fit, grid, species="sp0")
    (ax,) = plot.map(found)
    assert ax.get_xlim() == (178, 182)
    assert ax.get_aspect() == pytest.approx(2)
    np.testing.assert_allclose(shown(ax)[::-1], found[:, [2, 3, 0, 1], 0, 0])
    assert (abs(ax.collections[0].get_offsets()[:, 0] - 180) <= 2).all()
    assert ax.xaxis.get_major_formatter()(181, 0) == "179°W"


def test_own_axes_and_limits(mapped, raster):
    figure, own = plt.subplots(1, 3)
    surface = jsdm.odds_ratios(mapped, PAIRS, raster).isel(pair=0)
    axes = plot.odds_ratio_map(surface, ax=own, limits=(0.5, 8), joint_limits=(0, 1))
    assert list(axes[0]) == list(own)
    assert plt.get_fignums() == [figure.number]
    image = own[0].images[0]
    assert (image.get_clim(), own[2].images[0].get_clim()) == ((0.5, 8), (0, 1))
    np.testing.assert_allclose(image.to_rgba(1.0), plt.get_cmap("RdYlBu_r")(0.5), atol=0.02)
    figure.savefig(pdf := io.BytesIO(), format="pdf", bbox_inches="tight")
    assert pdf.getvalue().startswith(b"%PDF")


def test_names_stay_text(raster):
    names = ["_a $\\nosuch$", "Carex sp. 1", "Galium_anisophyllon", "Isoëtes", "e", "f"]
    plain = small_survey()
    survey = jsdm.Survey(plain.occurrences.set_axis(names, axis=1), plain.sites, coords=("x", "y"))
    fit = stated_fit(survey, "~ elevation")
    for axes, label in [
        (plot.odds_ratio_map(jsdm.odds_ratios(fit, names[:2], raster)), f"{names[0]} × Carex sp. 1"),
        (plot.map(jsdm.predict(fit, raster, species=names[0])), names[0]),
        (plot.gradient(jsdm.predict(fit, jsdm.gradient(fit, "elevation"))), names[0]),
        (plot.associations(jsdm.correlations(fit)), names[0]),
        (plot.associations(jsdm.correlations(fit)), "Galium anisophyllon"),
    ]:
        figure = np.ravel(axes)[0].figure
        figure.draw_without_rendering()
        assert label in texts(figure)


def test_a_difference_is_centred_on_no_change(mapped, raster):
    change = jsdm.predict(mapped, raster + 50, baseline=raster, species="sp0")
    assert plot.map(change)[0].images[0].norm(0) == pytest.approx(0.5)
    np.testing.assert_allclose(shown(plot.map(change, "prob_positive")[0]), change["prob_positive"][..., 0])


def test_curves_along_a_gradient(fit):
    found = jsdm.odds_ratios(fit, PAIRS, jsdm.gradient(fit, "rain"))
    ax = plot.gradient(found, negligible=0)
    line = next(line for line in ax.lines if line.get_label() == "sp4 × sp2")
    np.testing.assert_allclose(line.get_data(), [found["rain"], found["odds_ratio"][1]])
    assert (ax.get_yscale(), ax.get_xlabel()) == ("log", "rain")
    levels = plot.gradient(jsdm.richness(fit, jsdm.gradient(fit, "habitat")))
    assert [label.get_text() for label in levels.get_xticklabels()] == ["bog", "heath", "wood"]


@pytest.mark.parametrize("count", [12, 600])
def test_the_matrix_brings_groups_together_and_its_names_do_not_overlap(count):
    first, second = np.triu_indices(count, 1)
    together = first % 3 == second % 3
    names = np.array([f"Species {j}" for j in range(count)])
    pairs = pd.DataFrame(
        {"species_a": names[first], "species_b": names[second], "sign": together.astype(int)}
    )
    ax = plot.associations(pairs.assign(correlation=np.where(together, 0.6, -0.2)))
    cells, size = ax.images[0].get_array(), count // 3
    blocks = np.kron(np.eye(3), np.ones((size, size))) == 1
    below = np.tri(count, k=-1, dtype=bool)
    np.testing.assert_array_equal(cells[below], np.where(blocks, 0.6, -0.2)[below])
    np.testing.assert_array_equal(cells.mask[below.T], ~blocks[below.T])
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(boxes) == min(count, 50)
    assert not any(box.overlaps(after) for box, after in pairwise(boxes))


def test_refusals_leave_no_figure(mapped, raster):
    surface = jsdm.odds_ratios(mapped, PAIRS, raster)
    nowhere = jsdm.predict(mapped, raster.to_dataframe().reset_index(drop=True), given=())
    for draw, message in [
        (lambda: plot.odds_ratio_map(jsdm.odds_ratios(mapped, PAIRS, summary=False)), "not draws"),
        (lambda: plot.odds_ratio_map(jsdm.predict(mapped)), "result of odds_ratios"),
        (lambda: plot.odds_ratio_map(surface, surface.isel(pair=[0])), "lacks the pair 'sp2 × sp4'"),
        (lambda: plot.odds_ratio_map(surface, surface.sortby("y")), "another grid"),
        (lambda: plot.odds_ratio_map(surface, limits=(-2, 2)), "positive numbers"),
        (lambda: plot.odds_ratio_map(surface, ax=[]), "must hold 6"),
        (lambda: plot.odds_ratio_map(surface.isel(pair=[0] * 13)), "1 to 12 pairs"),
        (lambda: plot.odds_ratio_map(surface, units=1), "such as 'm'"),
        (lambda: plot.map(nowhere), "no coordinates"),
        (lambda: plot.map(surface, "p12"), "Unknown variable"),
        (lambda: plot.map(surface, limits=(3, 2)), "rising"),
        (lambda: plot.gradient(surface), "jsdm.gradient"),
        (lambda: plot.associations(mapped), "pairs or correlations"),
    ]:
        with pytest.raises(InputError, match=message):
            draw()
    assert not plt.get_fignums()
