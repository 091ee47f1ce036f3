"""`jsdm fit`: from files to a saved fit."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from jsdm.cli.options import reads_occurrences, split_names
from jsdm.cli.outputs import require_output
from jsdm.cli.report import INTERRUPTED, NOT_CONVERGED, advise, say, say_check
from jsdm.errors import ConvergenceWarning, InputError

if TYPE_CHECKING:
    from jsdm.fitting import Model
    from jsdm.posterior.fit import Fit


@reads_occurrences
def fit(
    occurrences: Annotated[Path, Argument(help="The community table, wide or long.")],
    sites: Annotated[
        Path | None, Argument(help="Covariates and coordinates, if in a file of their own.")
    ] = None,
    *,
    out: Annotated[Path, Option(help="The NetCDF file to save the fit in.")] = Path("fit.nc"),
    formula: Annotated[str, Option(help="Such as '~ poly(elevation, 2) + habitat'.")] = "~ 1",
    association_formula: Annotated[
        str, Option(help="What associations may change with, such as '~ elevation' or '~ x + y'.")
    ] = "~ 1",
    family: Annotated[
        str | None, Option(help="presence, counts, classes or amounts. With visits, detections by default.")
    ] = None,
    effort: Annotated[
        str | None, Option(help="For counts: the column that they are proportional to.")
    ] = None,
    visits: Annotated[Path | None, Option(help="A table with a row for each visit to a site.")] = None,
    visit: Annotated[str | None, Option(help="The column that tells a site's visits apart.")] = None,
    detection_formula: Annotated[str | None, Option(help="With visits, such as '~ day + wind'.")] = None,
    coords: Annotated[
        tuple[str, str] | None, Option(metavar="X Y", help="Columns of planar coordinates.")
    ] = None,
    lonlat: Annotated[tuple[str, str] | None, Option(metavar="LON LAT", help="Columns of degrees.")] = None,
    crs: Annotated[str | None, Option(help="Coordinate reference system, such as EPSG:21781.")] = None,
    pairs: Annotated[
        Path | None, Option(help="Also write every pair's association to this CSV file.")
    ] = None,
    spatial: Annotated[int | None, Option(help="Number of spatial factors; 0 for none.")] = None,
    local: Annotated[int | None, Option(help="Number of local factors; 0 for none.")] = None,
    nugget: Annotated[
        bool,
        Option(
            "--nugget", help="With a number of factors: keep the local ones as the spatial ones' nuggets."
        ),
    ] = False,
    patches: Annotated[int | None, Option(help="Number of patterns of patchiness; 0 for none.")] = None,
    kernel: Annotated[str | None, Option(help="exponential, matern32 or matern52.")] = None,
    group: Annotated[
        list[str] | None,
        Option(
            help="A column whose levels share an effect; 'transect,plot' for plots within each. Repeatable."
        ),
    ] = None,
    temporal: Annotated[str | None, Option(help="A column of years or dates, for an effect of time.")] = None,
    traits: Annotated[Path | None, Option(help="A table of the species' traits.")] = None,
    trait_formula: Annotated[str | None, Option(help="Such as '~ log(mass) + diet'.")] = None,
    tree: Annotated[Path | None, Option(help="A Newick or Nexus tree, or a correlation matrix.")] = None,
    unrelated: Annotated[bool, Option("--unrelated", help="Accept species that the tree lacks.")] = False,
    seed: Annotated[int | None, Option(help="Makes the fit repeatable.")] = None,
    chains: Annotated[int | None, Option(help="Number of chains.")] = None,
    draws: Annotated[int | None, Option(help="Draws of each chain. By default, enough to converge.")] = None,
    tune: Annotated[int | None, Option(help="Warm-up draws of each chain.")] = None,
    target_accept: Annotated[float | None, Option(help="Acceptance rate to tune for.")] = None,
    cores: Annotated[int | None, Option(help="By default, all.")] = None,
    unlisted: Annotated[
        str | None, Option(help="Sites only in the site table are 'absent', 'unsurveyed' or to 'drop'.")
    ] = None,
    sites_sheet: Annotated[str | None, Option(help="As --sheet, for the site table.")] = None,
    sites_header: Annotated[str | None, Option(help="As --header, for the site table.")] = None,
    traits_sheet: Annotated[str | None, Option(help="As --sheet, for the traits.")] = None,
    traits_header: Annotated[str | None, Option(help="As --header, for the traits.")] = None,
    visits_sheet: Annotated[str | None, Option(help="As --sheet, for the visits.")] = None,
    visits_header: Annotated[str | None, Option(help="As --header, for the visits.")] = None,
    reader: dict[str, Any],
) -> None:
    """Fit a joint species distribution model, and save it.

    Progress is kept beside the output, so after a crash the same command goes on from there.
    The exit status is 3 if the fit is saved but has not converged.
    """
    require_output(out, [".nc"], inputs=[occurrences, sites, visits])
    if pairs is not None:
        require_output(pairs, [".csv"], inputs=[occurrences, sites, visits, traits, tree])
    if (traits is None) != (trait_formula is None):
        raise InputError("Give --traits and --trait-formula together.")
    import jsdm
    from jsdm.export.csv import write_csv
    from jsdm.model.specification import default_effects
    from jsdm.survey.reading.cells import read_cells

    groups = [split_names(text) or [text] for text in group or []]
    chosen = _family(family, effort, detection_formula, visited=bool(visits or visit))
    named = [*_columns_in(formula), *_columns_in(association_formula), *chain(*groups), temporal, effort]
    named = [name for name in named if name and sites is None]
    if detection_formula and not (sites and visits):
        # What no other table holds must stand beside the species.
        tables = {sites: (sites_sheet, sites_header), visits: (visits_sheet, visits_header)}
        held = [
            name
            for path, (sheet, header) in tables.items()
            if path
            for name in read_cells(path, sheet=sheet, header=header, encoding=reader.get("encoding")).table
        ]
        named += [name for name in _columns_in(detection_formula) if name not in [*held, visit]]
    if named:
        reader["covariates"] = [*reader.get("covariates", []), *named]
    if chosen != "presence":
        warnings.filterwarnings("ignore", "Amounts above zero were read as presences")
    survey = jsdm.Survey(
        occurrences,
        sites,
        coords=coords,
        lonlat=lonlat,
        crs=crs,
        visits=visits,
        visit=visit,
        traits=traits,
        tree=tree,
        unrelated=unrelated,
        unlisted=unlisted,  # type: ignore[arg-type]
        sites_sheet=sites_sheet,
        sites_header=sites_header,
        traits_sheet=traits_sheet,
        traits_header=traits_header,
        visits_sheet=visits_sheet,
        visits_header=visits_header,
        **reader,
    )
    say(survey)

    usual = {type(effect) for effect in default_effects(survey)}

    def sized(kind: Any, size: int | None, **settings: Any) -> list:
        return [kind(size, **settings)] if size or (size is None and kind in usual) else []

    effects = [
        *sized(jsdm.Spatial, spatial, **({"kernel": kernel} if kernel else {})),
        *sized(jsdm.Patches, patches),
        *(jsdm.Group(column, within=tuple(outer)) for *outer, column in groups),
        *([] if temporal is None else [jsdm.Temporal(temporal)]),
        *sized(jsdm.Local, local, nugget=nugget or None),
    ]
    model = jsdm.Model(
        survey,
        formula,
        effects,
        association_formula=association_formula,
        trait_formula=trait_formula or "~ 1",
        family=chosen,
    )
    say(f"\n{model}\n")

    sampling = {"seed": seed, "chains": chains, "draws": draws, "tune": tune, "target_accept": target_accept}
    result = _sample(model, out, {k: v for k, v in sampling.items() if v is not None} | {"cores": cores})
    verdict = jsdm.diagnose(result)
    advise(verdict)
    say(f"Wrote {out}")
    if pairs is not None:
        write_csv(jsdm.pairs(result, cores=cores), pairs)
        say(f"Wrote {pairs}")
    say_check(result, seed=seed, cores=cores)
    if not verdict.converged:
        raise typer.Exit(NOT_CONVERGED)


def _family(name: str | None, effort: str | None, detection_formula: str | None, *, visited: bool) -> Any:
    import jsdm

    name = name or ("counts" if effort else "detections" if visited or detection_formula else "presence")
    if effort and name != "counts":
        raise InputError("--effort goes with --family counts.")
    if detection_formula and name != "detections":
        raise InputError("--detection-formula goes with --family detections.")
    return {"counts": jsdm.Counts(effort), "detections": jsdm.Detections(detection_formula or "~ 1")}.get(
        name, name
    )


def _columns_in(formula: str) -> list[str]:
    from jsdm.model.syntax import parse

    return sorted(set().union(*parse(formula).columns.values()))


def _sample(model: "Model", out: Path, options: dict[str, Any]) -> "Fit":
    """Sample into a checkpoint, which becomes `out` only once it is finished."""
    checkpoint = out.with_suffix(".checkpoint.nc")
    if checkpoint.exists():
        say(f"Going on from {checkpoint}")
    try:
        # The verdict is printed once, by the caller.
        with _stopping_gently(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = model.fit(**options, checkpoint=checkpoint)
    except KeyboardInterrupt:
        result = None
    if result is None or result.cut_short:
        say(f"Interrupted. Run the same command to go on from {checkpoint}", err=True)
        raise typer.Exit(INTERRUPTED)
    result.save(out)
    checkpoint.unlink()
    return result


@contextmanager
def _stopping_gently() -> Iterator[None]:
    """Take SIGTERM, which a cluster sends when time is up, as Ctrl-C, so that no draws are lost."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
