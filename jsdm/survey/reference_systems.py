"""Coordinate reference systems, which are compared and written but never transformed."""

from typing import Any

import xarray as xr

from jsdm.errors import InputError, from_extra
from jsdm.survey.coordinates import GEOGRAPHIC, LONGITUDE, Coordinates


def crs_of(raster: xr.Dataset | xr.DataArray) -> str | None:
    """The reference system that a CF grid mapping or a `crs` attribute states."""
    for coordinate in raster.coords.values():
        if wkt := coordinate.attrs.get("crs_wkt") or coordinate.attrs.get("spatial_ref"):
            return str(wkt)
    return str(raster.attrs["crs"]) if raster.attrs.get("crs") else None


def require_same_system(crs: str | None, axes: tuple[str, str], place: Coordinates) -> None:
    """Refuse a grid whose coordinates do not mean what the survey's do."""
    advice = "Reproject the grid, for example with rioxarray's grid.rio.reproject()."
    named_as_degrees = axes != place.columns and LONGITUDE.fullmatch(axes[0])
    if not place.spherical and (GEOGRAPHIC.match(crs) if crs else named_as_degrees):
        raise InputError(f"The grid is in degrees, but the survey's coordinates are on a plane. {advice}")
    if crs and place.spherical and crs.startswith("PROJ"):
        raise InputError(f"The grid is projected, but the survey's coordinates are degrees. {advice}")
    if crs and place.crs and not place.spherical and crs != place.crs:
        ours, theirs = (parse_crs(text) for text in (place.crs, crs))
        same_code = ours.to_epsg() is not None and ours.to_epsg() == theirs.to_epsg()
        if not (same_code or ours.equals(theirs, ignore_axis_order=True)):
            raise InputError(f"The grid is in {theirs.name!r}, but the survey is in {ours.name!r}. {advice}")


def parse_crs(text: str) -> Any:
    """A pyproj CRS."""
    pyproj = from_extra("pyproj", "geo", "Comparing or writing a reference system")
    try:
        return pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        raise InputError(f"{text[:80]!r} is not a known reference system, such as 'EPSG:21781'.") from None
