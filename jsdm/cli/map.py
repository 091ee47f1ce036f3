"""`jsdm map`: from a saved fit and a grid to maps of pairs or of species."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from jsdm.cli.figures import save_plot
from jsdm.cli.options import reads_table, split_names
from jsdm.cli.outputs import file_stems, require_output
from jsdm.cli.report import say
from jsdm.errors import ConvergenceWarning, InputError, require_known, warn
from jsdm.files import refuse_saved_fit

if TYPE_CHECKING:
    import xarray as xr

    from jsdm.posterior.fit import Fit

_RASTERS, _FIGURES = (".tif", ".tiff", ".nc"), (".png", ".pdf", ".svg")
_OF_VISITS = ("site_detection", "present")
_OF_R = (".rds", ".rda", ".rdata")


@reads_table
def map(
    fit: Annotated[Path, Argument(help="A fit that `jsdm fit` saved, or Hmsc's in an .rds or .RData file.")],
    grid: Annotated[
        Path | None, Argument(help="A table, GeoTIFF or NetCDF file. By default, the surveyed sites.")
    ] = None,
    *,
    out: Annotated[
        list[Path],
        Option(help="A .png, .pdf, .svg, .tif, .nc or .csv file, or a folder for a PNG of each. Repeatable."),
    ],
    pair: Annotated[list[str] | None, Option(metavar="A,B", help="Two species. Repeatable.")] = None,
    pairs: Annotated[Path | None, Option(help="A table with the columns species_a and species_b.")] = None,
    strongest: Annotated[int, Option(min=0, help="Map this many of the clearest associations.")] = 0,
    species: Annotated[
        list[str] | None, Option(help="A species to map, in place of pairs. Repeatable.")
    ] = None,
    of: Annotated[
        Literal["probability", "abundance", "site_detection", "present"] | None,
        Option(help="What to map of species: by default their probability. The last two need repeat visits."),
    ] = None,
    effort: Annotated[float | None, Option(help="The effort that an abundance is for.")] = None,
    given: Annotated[
        list[str] | None, Option(help="An effect to take as known, such as spatial. Repeatable.")
    ] = None,
    hold: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Hold a covariate at one value. Repeatable.")
    ] = None,
    band: Annotated[
        list[str] | None, Option(help="The covariate in each band of a GeoTIFF, in order.")
    ] = None,
    layer: Annotated[
        list[str] | None,
        Option(
            help="What to write of each: main, all, or a name such as p11_mean. Repeatable. "
            "By default main for a GeoTIFF, and otherwise all."
        ),
    ] = None,
    units: Annotated[str | None, Option(help="Of the coordinates, such as m, for the scale bar.")] = None,
    model: Annotated[str | None, Option(help="Which of Hmsc's fits, if the file holds several.")] = None,
    ci_prob: Annotated[float | None, Option(help="Probability of the intervals.")] = None,
    cores: Annotated[int | None, Option(help="By default, all.")] = None,
    reader: dict[str, Any],
) -> None:
    """Map the odds ratios of pairs, or single species, as figures, rasters or a table."""
    for path in out:
        require_output(path, ["", *_FIGURES, *_RASTERS, ".csv"], inputs=[fit, grid, pairs])
        refuse_saved_fit(path)
    chosen = [_two_names(text) for text in pair or []]
    _require_one_subject(bool(chosen or pairs or strongest), species, of, effort)
    if of in _OF_VISITS and (grid or given or hold):
        raise InputError(f"--of {of} is for the surveyed sites. Leave out the grid, --given and --hold.")
    import jsdm
    from jsdm.export.csv import write_csv

    fitted = _read_fit(fit, model)
    shared: dict[str, Any] = {"cores": cores}
    shared |= {} if ci_prob is None else {"ci_prob": ci_prob}
    places = _read_grid(grid, band, reader)
    options: dict[str, Any] = shared | {"hold": _held(hold or [], fitted)}
    if pairs is not None:
        chosen += _read_pairs(pairs, fitted)
    if strongest:
        ranked = jsdm.pairs(fitted, given=given or (), **shared).head(strongest)
        chosen += zip(ranked["species_a"], ranked["species_b"], strict=True)
    if any(path.suffix.lower() in _FIGURES and not path.is_dir() for path in out):
        _require_one_figure(len(set(species or chosen)), "species" if species else "pairs")
    if species:
        surface: Any = _of_species(fitted, places, species, of, effort, given=given or "known", **options)
    else:
        surface = jsdm.odds_ratios(fitted, chosen, places, given=given or (), **options)
    both = cache(partial(jsdm.joint_probabilities, fitted, chosen, places, **options))

    # Rasters first: they are what a grid can turn out not to suit.
    for path in sorted(out, key=lambda path: path.suffix.lower() not in _RASTERS):
        if path.suffix.lower() in _RASTERS:
            jsdm.write_raster(surface, path, layer or ("all" if path.suffix.lower() == ".nc" else "main"))
        elif path.suffix.lower() == ".csv":
            write_csv(jsdm.to_table(surface, layer or "all"), path)
        elif species:
            _draw(jsdm.plot.map, surface, path, ["species"], units=units)
        else:
            _draw(jsdm.plot.odds_ratio_map, surface, path, ["species_a", "species_b"], both(), units=units)
        say(f"Wrote {path}")


def _require_one_subject(
    pairs: bool, species: list[str] | None, of: str | None, effort: float | None
) -> None:
    if pairs and (species or of):
        raise InputError("--species and --of map single species. Map pairs with a command of their own.")
    if not (pairs or species):
        raise InputError(
            "Say which pairs to map, with --pair 'Aus bus,Cus dus', --pairs FILE or --strongest 3; or which "
            "species, with --species 'Aus bus'."
        )
    if effort is not None and of != "abundance":
        raise InputError("--effort goes with --of abundance. Presence is always for the usual effort.")


def _of_species(
    fit: "Fit", places: Any, species: list[str], of: str | None, effort: float | None, **options: Any
) -> "xr.DataArray":
    import jsdm

    if of in _OF_VISITS:
        require_known(species, fit.survey.occurrences.columns, "species")
        return jsdm.detection(fit)[of].sel(species=list(dict.fromkeys(species)))
    if of == "abundance":
        return jsdm.abundance(fit, places, species=species, effort=effort, **options)
    return jsdm.predict(fit, places, species=species, **options)


def _read_fit(path: Path, model: str | None) -> "Fit":
    """A fit of jsdm's or of Hmsc's, after a warning if it has not converged."""
    import jsdm

    if path.suffix.lower() in _OF_R:
        return jsdm.from_hmsc(path, model=model)
    if model is not None:
        raise InputError("--model chooses among Hmsc's fits in an .rds or .RData file.")
    fit = jsdm.load(path)
    if not jsdm.diagnose(fit).converged:
        warn(f"{path} has not converged, so these maps cannot be trusted yet.", ConvergenceWarning)
    return fit


def _require_one_figure(count: int, what: str) -> None:
    from jsdm.plot.odds_ratio_maps import MOST_PAIRS

    if count > MOST_PAIRS:
        raise InputError(f"A figure holds {MOST_PAIRS} {what}, not {count:,}. Give a folder as --out.")


def _two_names(text: str) -> tuple[str, str]:
    names = split_names(text)
    if len(names) != 2:
        raise InputError(
            f"--pair takes two species with a comma between them, not {text!r}. "
            "Put a name that holds a comma in double quotes."
        )
    return names[0], names[1]


def _read_pairs(path: Path, fit: "Fit") -> list[tuple[str, str]]:
    from jsdm.export.csv import from_spreadsheet
    from jsdm.survey.reading.cells import read_cells
    from jsdm.survey.reading.doubts import about

    table, species = read_cells(path).table, fit.survey.occurrences.columns
    with about(str(path)):
        require_known(["species_a", "species_b"], table.columns, "column")
    names = table[["species_a", "species_b"]].map(
        lambda name: name if name in species else from_spreadsheet(name)
    )
    return list(names.itertuples(index=False, name=None))


def _read_grid(path: Path | None, bands: list[str] | None, reader: dict[str, Any]) -> Any:
    from jsdm.survey import read_table
    from jsdm.survey.raster import is_raster, read_raster

    if path is None:
        return None
    if is_raster(path):
        return read_raster(path, names=bands or None)
    return read_table(path, **reader) if reader else path


def _held(settings: list[str], fit: "Fit") -> dict[str, Any]:
    """NAME=VALUE settings, with each value of the same type as the survey's column."""
    import pandas as pd

    from jsdm.survey.values import read_column

    held, sites = {}, fit.survey.sites
    for setting in settings:
        name, _, text = (part.strip() for part in setting.partition("="))
        if not text:
            raise InputError(f"--hold takes a covariate and a value, such as effort=2, not {setting!r}.")
        require_known([name], sites.columns, "covariate in --hold")
        if sites[name].dtype.kind == "O":
            held[name] = {str(level): level for level in sites[name].unique()}.get(text, text)
        else:
            value = pd.Series([text], ["--hold"], name=name)
            held[name] = read_column(value, from_file=True, decimal=None, na=(), categorical=False).iloc[0]
    return held


def _draw(plot: Callable, surface: Any, path: Path, labels: list[str], *others: Any, **options: Any) -> None:
    """One figure of all the pairs or species in a file, or one of each in a folder, named by `labels`."""
    from jsdm.progress import progress_bar

    figures, (dim,) = {path: surface}, surface[labels[0]].dims
    if path.is_dir() or not path.suffix:
        stems = file_stems(zip(*(surface[name].data for name in labels), strict=True))
        figures = {path / f"{stem}.png": surface.isel({dim: [i]}) for i, stem in enumerate(stems)}
    with progress_bar(len(figures), "Drawing", unit="figure") as bar:
        for file, part in figures.items():
            save_plot(plot, part, *others, path=file, **options)
            bar.update()
