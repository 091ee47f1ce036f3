"""Read, match and check tables, coordinates and trees."""

from jsdm.survey.coordinates import Coordinates
from jsdm.survey.occurrences import ReaderOptions, read_occurrences
from jsdm.survey.survey import Survey
from jsdm.survey.tables import read_table

__all__ = ["Coordinates", "ReaderOptions", "Survey", "read_occurrences", "read_table"]
