"""`jsdm fit`. One test samples; the others stand a stated fit in for the sampler."""

import re
import signal

import numpy as np
import pandas as pd
import pytest
from stated import small_survey, stated_fit, visited_survey
from typer.testing import CliRunner

import jsdm
from jsdm.cli import app
from jsdm.cli.wording import in_options

FILES = ["occurrences.csv", "sites.csv"]
PLANE = ["--coords", "x", "y"]


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *arguments], catch_exceptions=False)


@pytest.fixture(autouse=True)
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey = small_survey()
    survey.occurrences = survey.occurrences.rename(columns={"sp0": "=cmd()", "sp1": "[red]b"})
    survey.occurrences.to_csv("occurrences.csv")
    survey.sites[::-1].to_csv("sites.csv", sep=";", decimal=",")
    return survey


@pytest.fixture
def models(monkeypatch):
    """The models that were fitted. Their draws are independent, and so converged."""
    models = []

    def fit(model, *, checkpoint, **options):
        models.append(model)
        fit = stated_fit(model.survey, effects=[jsdm.Local(1)], chains=4, draws=400)
        fit.save(checkpoint)
        return fit

    monkeypatch.setattr(jsdm.Model, "fit", fit)
    return models


def test_an_unconverged_fit_is_saved_and_the_status_says_so(survey, tmp_path):
    sampling = ["--chains", "2", "--draws", "10", "--tune", "20", "--seed", "1", "--cores", "1"]
    result = run(*FILES, *PLANE, "--formula", "~ elevation + habitat", *sampling, "--pairs", "out/pairs.csv")
    assert result.exit_code == 3
    assert result.output.count("NOT converged") == 1
    assert "'[red]b'" in result.stdout
    assert "Make more draws (leave out --draws, or raise it)" in result.stdout
    assert re.findall(r"jsdm\.\w+|\w+=[\d.]", result.stdout.partition("NOT converged")[2]) == [
        "jsdm.cross_validate"
    ]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["fit.nc", FILES[0], "out", FILES[1]]

    fit = jsdm.load("fit.nc")
    pd.testing.assert_frame_equal(fit.survey.sites, survey.sites)
    assert fit.idata.posterior["beta"].shape == (2, 10, 6, 4)
    assert fit.specification.effects == jsdm.Model(survey, "~ elevation + habitat").specification.effects
    pairs = pd.read_csv("out/pairs.csv")
    assert (len(pairs), (pairs["species_a"] == "'=cmd()").sum()) == (15, 5)


def test_one_file_and_chosen_effects(survey, models):
    survey.sites.drop(columns="rain").join(survey.occurrences).to_csv("all.csv")
    effects = ["--spatial", "2", "--kernel", "matern32", "--patches", "0", "--local", "0"]
    result = run("all.csv", *PLANE, "--formula", "~ log(elevation) + habitat", *effects)
    assert (result.exit_code, result.stderr) == (0, "")
    pd.testing.assert_frame_equal(models[0].survey.occurrences, survey.occurrences, check_names=False)
    assert [(e.name, e.factors, e.kernel) for e in models[0].specification.effects] == [
        ("spatial", 2, "matern32")
    ]


def test_a_number_of_factors_can_be_shared_by_spatial_and_local(survey, models):
    survey.sites[["x", "y"]].join(survey.occurrences).to_csv("all.csv")
    assert run("all.csv", *PLANE, "--local", "2", "--nugget").exit_code == 0
    spatial, _, local = models[0].specification.effects
    assert (spatial.factors, local.factors, local.nugget) == (2, 2, True)


def test_an_association_formula_reads_its_column_from_the_one_file(survey, models):
    survey.sites[["rain"]].join(survey.occurrences).to_csv("all.csv")
    assert run("all.csv", "--association-formula", "~ rain").exit_code == 0
    assert models[0].specification.association.design.covariates == ["rain"]


def test_a_whole_study_design(survey, models, tmp_path):
    survey.sites.assign(plot=[1, 2] * 20, year=[2001, 2002, 2005, 2009] * 10).to_csv("sites.csv")
    survey.occurrences.sum().rename("mass").rename_axis("species").to_csv("traits.csv")
    (tmp_path / "tree.nwk").write_text("((sp2:1,sp3:1):3,sp4:4);")
    arguments = [*FILES, "--group", "habitat,plot", "--temporal", "year", "--tree", "tree.nwk"]
    arguments += ["--traits", "traits.csv", "--trait-formula", "~ mass"]
    assert "give --unrelated to treat" in run(*arguments).stderr
    assert run(*arguments, "--unrelated").exit_code == 0
    specification = models[0].specification
    assert [effect.columns for effect in specification.effects] == [("habitat", "plot"), ("year",), ()]
    assert (specification.trait_formula, specification.phylogeny) == ("~ mass", True)
    assert specification.survey.phylogeny.loc["sp2", "sp3"] == 0.75


def test_two_sheets_of_a_workbook(survey, models):
    with pd.ExcelWriter("book.xlsx") as book:
        small_survey().occurrences.to_excel(book, sheet_name="Plants")
        survey.sites.to_excel(book, sheet_name="Plots")
    arguments = ["book.xlsx", "book.xlsx", "--sheet", "Plants", "--formula", "~ rain"]
    assert "add: --sites-sheet Pl" in run(*arguments).stderr
    assert run(*arguments, "--sites-sheet", "Plots").stderr == ""
    pd.testing.assert_frame_equal(models[0].survey.sites, survey.sites)


def test_a_stopped_run_keeps_its_checkpoint_and_the_old_fit(tmp_path, monkeypatch):
    def fit(model, *, checkpoint, **options):
        checkpoint.write_text("draws")
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(jsdm.Model, "fit", fit)
    (tmp_path / "fit.nc").write_text("old")
    handler = signal.getsignal(signal.SIGTERM)
    result = run(*FILES)
    assert (result.exit_code, result.stderr) == (
        130,
        "Interrupted. Run the same command to go on from fit.checkpoint.nc\n",
    )
    assert [(tmp_path / name).read_text() for name in ("fit.nc", "fit.checkpoint.nc")] == ["old", "draws"]
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.csv"], "none.csv: The file cannot be read"),
        ([*FILES, "--formula", "~ elevatoin"], "Did you mean 'elevation'"),
        ([FILES[0], "--formula", "~ elevation"], "Unknown covariate beside the species: 'elevation'"),
        ([*FILES, "--formula", "~ open('x')"], "not allowed in a formula"),
        ([*FILES, "--lonlat", "x", "y"], "give them as --coords"),
        ([*FILES, "--spatial", "2"], "--coords"),
        ([*FILES, "--traits", "sites.csv"], "--traits and --trait-formula together"),
        ([*FILES, "--chains", "0"], "--chains"),
        ([*FILES, "--formula", "~ offset(rain)"], "as in --effort minutes."),
        ([*FILES, "--formula", "~ (1 | habitat)"], "give --group COLUMN."),
        ([*FILES, "--family", "occupancy"], "use --visits"),
        ([*FILES, "--family", "xyz"], "'presence' or 'detections'."),
        ([*FILES, "--local", "0", "--association-formula", "~ rain"], "such as --local 2."),
        ([*FILES, "--out", "sites.csv"], "ends in '.nc'"),
        ([*FILES, "--pairs", "sites.csv"], "'sites.csv' is an input"),
        ([*FILES, "--out", "sites.csv/fit.nc"], "sites.csv"),
    ],
)
def test_bad_input_writes_nothing(arguments, message, tmp_path):
    result = run(*arguments)
    assert result.exit_code == 2
    assert result.stderr.startswith("Error: ")
    assert message in result.stderr
    assert sorted(file.name for file in tmp_path.iterdir()) == FILES


def test_counts_with_an_effort(survey, models):
    (3 * survey.occurrences).to_csv("occurrences.csv")
    result = run(*FILES, "--effort", "rain")
    assert (models[0].specification.family.name, models[0].specification.family.effort) == ("counts", "rain")
    assert "read as presences" not in result.stderr
    assert "fit with --family 'counts'" in run(*FILES).stderr
    assert "For such records, use --family 'counts'" in run(*FILES, "--family", "poisson").stderr
    assert "--effort goes with" in run(*FILES, "--family", "classes", "--effort", "rain").stderr


@pytest.mark.parametrize("apart", [True, False])
def test_visits_in_their_own_table_or_beside_the_species(models, apart):
    visited = visited_survey(small_survey())
    visited.visits.to_csv("visits.csv")
    (visited.detections if apart else visited.detections.join(visited.visits)).to_csv("occurrences.csv")
    where = ["--visits", "visits.csv"] if apart else ["--visit", "visit"]
    assert run(*FILES, *where, "--detection-formula", "~ wind + rain").exit_code == 0
    assert models[0].specification.family.design.terms == ["Intercept", "wind", "rain"]
    assert models[0].survey.visits["wind"].tolist() == pytest.approx(visited.visits["wind"].tolist())


def test_what_a_check_advises_is_in_options(survey, models):
    """The fit that stands in has one local factor, and these species share three patterns."""
    rng, sites = np.random.default_rng(0), small_survey(300).sites
    latent = np.c_[np.sin(sites["x"] / 9), rng.normal(size=(300, 2))].repeat(4, axis=1)
    pd.DataFrame(1 * (latent + 0.3 * rng.normal(size=latent.shape) > 0), sites.index).add_prefix("sp").to_csv(
        FILES[0]
    )
    sites.to_csv(FILES[1])
    (advice,) = re.findall("Try .*, or a covariate", run(*FILES, *PLANE, "--seed", "1").stdout)
    assert "the default --spatial" in advice
    assert "(" not in advice


@pytest.mark.parametrize(
    ("python", "command"),
    [
        (
            "Try Spatial(factors=6, kernel='matern32') and Patches(patterns=80)",
            "Try --spatial 6 and --patches 80",
        ),
        (
            "Try Group('plot', factors=3, within=('a',))",
            "Try Python's Group('plot', factors=3, within=('a',))",
        ),
        ("Try Local(factors=9, nugget=True).", "Try --local 9 --nugget."),
        ("The slowest species are 'Local(factors=2)'", "The slowest species are 'Local(factors=2)'"),
    ],
)
def test_effects_become_options_but_names_stay(python, command):
    assert in_options(python, {"spatial", "patches", "local", "nugget"}) == command
