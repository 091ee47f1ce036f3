from . import datasets as datasets
from . import nulls as nulls
from . import plot as plot
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import InputError as InputError
from .errors import InputNotice as InputNotice
from .posterior.pair_table import pair_table as pair_table
from .survey import Survey as Survey
