"""Rasters in: xarray objects, GeoTIFF, NetCDF and Zarr, with their axes and reference system."""

import atexit
import importlib
import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import xarray as xr

from jsdm.errors import InputError, listed, warn
from jsdm.survey.coordinates import GEOGRAPHIC, LATITUDE, LONGITUDE, Coordinates

GEOTIFF, NETCDF, ZARR = (".tif", ".tiff"), (".nc", ".nc4"), (".zarr",)

_ACROSS = re.compile(rf"(?i)x|east(ing)?|projection_x_coordinate|{LONGITUDE.pattern.removeprefix('(?i)')}")
_UP = re.compile(rf"(?i)y|north(ing)?|projection_y_coordinate|{LATITUDE.pattern.removeprefix('(?i)')}")


def from_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f'{purpose} needs {module}. Install it with: pip install "jsdm[{extra}]"'
        ) from error


def is_raster(source: object) -> bool:
    """Whether `read_raster` is the reader for this."""
    if isinstance(source, str | os.PathLike):
        return Path(source).suffix.lower() in GEOTIFF + NETCDF + ZARR
    return isinstance(source, xr.Dataset | xr.DataArray)


def read_raster(source: Any, *, names: list[str] | None = None, chunks: Any = None) -> xr.Dataset:
    """Read a raster of covariates, with NaN in its masked cells.

    Parameters
    ----------
    source : path, Dataset or DataArray
        A GeoTIFF (it needs the extra `geo`), a NetCDF file or a Zarr store. Bands become variables.
    names : list of str, optional
        The covariate in each band. By default the bands' descriptions, or the name of a one-band file.
    chunks : int, dict or "auto", optional
        Read a file lazily with Dask, in chunks of this size, so that results are lazy too.

    Returns
    -------
    xarray.Dataset

    Examples
    --------
    >>> raster = jsdm.read_raster(jsdm.datasets.folder() / "alpine_plants" / "grid.nc")
    >>> list(raster)
    ['degree_days', 'moisture', 'radiation', 'slope', 'topography']
    """
    if isinstance(source, str | os.PathLike):
        source = _open(Path(source).expanduser(), chunks)
    if isinstance(source, xr.Dataset) and list(source.data_vars) == ["band_data"]:
        source = source["band_data"]
    if isinstance(source, xr.DataArray):
        source = _bands_apart(source, names)
    elif names is not None:
        raise InputError("names= is for the bands of a GeoTIFF. Rename a Dataset's variables with .rename().")
    source = source.copy()
    for layer in source.data_vars.values():
        if layer.attrs.get("nodata") is not None:
            layer.attrs.setdefault("_FillValue", layer.attrs.pop("nodata"))
    source = xr.decode_cf(source, decode_times=False, decode_timedelta=False)
    return source.set_coords([name for name, layer in source.data_vars.items() if not layer.dims])


def _open(path: Path, chunks: Any) -> xr.Dataset | xr.DataArray:
    if not path.exists():
        raise InputError(f"There is no file {str(path)!r}.")
    if chunks is not None:
        from_extra("dask", "dask", "Reading in chunks")
    try:
        if path.suffix.lower() in GEOTIFF:
            rioxarray = from_extra("rioxarray", "geo", "Reading a GeoTIFF")
            opened = rioxarray.open_rasterio(path, mask_and_scale=True, chunks=chunks, driver="GTiff")
            opened.name = path.stem
        elif path.suffix.lower() in ZARR:
            from_extra("zarr", "dask", "Reading Zarr")
            opened = xr.open_dataset(path, engine="zarr", chunks=chunks, consolidated=False)
        else:
            opened = xr.open_dataset(path, chunks=chunks)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)!r} as a raster: {error}") from None
    if chunks is None:
        with opened:
            opened.load()
    else:
        # A GeoTIFF that is still open at exit makes GDAL print errors.
        atexit.register(opened.close)
    return opened


def _bands_apart(bands: xr.DataArray, names: list[str] | None) -> xr.Dataset:
    if "band" not in bands.dims:
        bands = bands.drop_vars("band", errors="ignore").expand_dims("band")
    count, described = bands.sizes["band"], bands.attrs.get("long_name")
    if names is None:
        if bands["band"].dtype.kind in "OUT":
            names = list(bands["band"].to_numpy())
        elif count == 1:
            # A file's band is described by its covariate; an array's long_name is prose beside its name.
            from_file = "source" in bands.encoding and isinstance(described, str)
            names = [str(described if from_file else bands.name or described or "band_1")]
        elif isinstance(described, tuple | list) and all(described):
            names = list(described)
        else:
            raise InputError(
                f"The raster's {count} bands have no names. Give the covariate in each: "
                "jsdm.read_raster(path, names=[...])."
            )
    names = [names] if isinstance(names, str) else list(names)
    if not len(names) == len(set(names)) == count:
        raise InputError(f"The raster's {count} bands need a different name each, not {listed(names)}.")
    layers = {name: bands.isel(band=band, drop=True) for band, name in enumerate(names)}
    return xr.Dataset(layers, attrs={"crs": bands.attrs["crs"]} if "crs" in bands.attrs else {})


def crs_of(raster: xr.Dataset | xr.DataArray) -> str | None:
    """The reference system that a CF grid mapping or a `crs` attribute states."""
    for coordinate in raster.coords.values():
        if wkt := coordinate.attrs.get("crs_wkt") or coordinate.attrs.get("spatial_ref"):
            return str(wkt)
    return str(raster.attrs["crs"]) if raster.attrs.get("crs") else None


def find_axes(raster: xr.Dataset, dims: tuple[str, ...], place: Coordinates | None) -> tuple[str, str] | None:
    """The names of the raster's x and y: the survey's own, those usual in GIS, or else the last two dims."""
    if place is not None and all(name in raster.variables for name in place.columns):
        return place.columns
    spread = {str(name): values for name, values in raster.coords.items() if values.dims}
    across, up = (
        [
            name
            for name, values in spread.items()
            if any(
                usual.fullmatch(str(text))
                for text in (name, *map(values.attrs.get, ("axis", "standard_name")))
            )
        ]
        for usual in (_ACROSS, _UP)
    )
    if across and up:
        # A projected raster may carry longitudes and latitudes as well.
        degrees = place is not None and place.spherical
        return (
            max(across, key=lambda name: bool(LONGITUDE.fullmatch(name)) == degrees),
            max(up, key=lambda name: bool(LATITUDE.fullmatch(name)) == degrees),
        )
    if len(dims) < 2 or not all(dim in spread and spread[dim].dtype.kind in "iuf" for dim in dims[-2:]):
        return None
    y, x = dims[-2:]
    if x in up or y in across:
        return y, x
    if place is not None and x not in across and y not in up:
        warn(f"Taking the grid's {x!r} as {place.columns[0]!r} and its {y!r} as {place.columns[1]!r}.")
    return x, y


def require_same_system(crs: str | None, axes: tuple[str, str], place: Coordinates) -> None:
    """Refuse a grid whose coordinates do not mean what the survey's do."""
    advice = "Reproject the grid, for example with rioxarray's grid.rio.reproject()."
    named_as_degrees = axes != place.columns and LONGITUDE.fullmatch(axes[0])
    if not place.spherical and (GEOGRAPHIC.match(crs) if crs else named_as_degrees):
        raise InputError(f"The grid is in degrees, but the survey's coordinates are on a plane. {advice}")
    if crs and place.spherical and crs.startswith("PROJ"):
        raise InputError(f"The grid is projected, but the survey's coordinates are degrees. {advice}")
    if crs and place.crs and not place.spherical and crs != place.crs:
        pyproj = from_extra("pyproj", "geo", "Comparing the grid's reference system with the survey's")
        ours, theirs = (parse_crs(pyproj, text) for text in (place.crs, crs))
        same_code = ours.to_epsg() is not None and ours.to_epsg() == theirs.to_epsg()
        if not (same_code or ours.equals(theirs, ignore_axis_order=True)):
            raise InputError(f"The grid is in {theirs.name!r}, but the survey is in {ours.name!r}. {advice}")


def parse_crs(pyproj: ModuleType, text: str) -> Any:
    """A pyproj CRS."""
    try:
        return pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        raise InputError(f"{text[:80]!r} is not a known reference system, such as 'EPSG:21781'.") from None
