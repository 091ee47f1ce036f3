import pandas as pd
import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def clean():
    """What every ordinary form of the small community table must read as."""
    return pd.DataFrame(
        [[1.0, 0, 1], [0, 1, 1], [1, 1, 0], [0, 1, 0]],
        index=pd.Index(["S1", "S2", "S3", "S4"], name="site"),
        columns=pd.Index(["Aus bus", "Cus dus", "Isoëtes"], name="species"),
        dtype=float,
    )
