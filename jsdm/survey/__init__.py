"""Read, match and check tables, coordinates and trees."""

from .coordinates import Coordinates
from .occurrences import ReaderOptions, read_occurrences
from .survey import Survey
from .tables import read_table

__all__ = ["Coordinates", "ReaderOptions", "Survey", "read_occurrences", "read_table"]
