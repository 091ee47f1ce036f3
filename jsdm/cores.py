"""How many cores to use."""

from joblib import cpu_count

from jsdm.errors import require_count


def count_cores(cores: int | None) -> int:
    """The user's choice, or else all that this process may use, within a cluster's or container's limits."""
    if cores is None:
        return cpu_count()
    require_count("cores", cores, most=10_000)
    return int(cores)
