"""Files and objects as tables of cells."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def read_text(path: Any, limit: int) -> str:
    return Path(path).read_text(encoding="utf-8-sig")


def read_cells(source: Any) -> pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        return pd.read_csv(source)
    if hasattr(source, "dims"):
        return source.to_pandas()
    return source.copy() if isinstance(source, pd.DataFrame) else pd.DataFrame(np.asarray(source))
