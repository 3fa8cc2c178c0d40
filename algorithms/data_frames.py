"""Arrays and data frames as features."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from ..common.errors import SihdError
from .columns import MAX_CATEGORIES, Columns, indicator
from .numeric.precision import bounded


def as_features(X: ArrayLike) -> tuple[Columns, np.ndarray]:
    """A frame's columns come sorted by name, as in the job. An array's are x0, x1 and so on."""
    if not hasattr(X, "select_dtypes"):
        values = check_array(X, dtype=[np.float32, np.float64], ensure_all_finite=False)  # type: ignore[arg-type]
        digits = len(str(values.shape[1] - 1))
        return tuple(f"x{index:0{digits}}" for index in range(values.shape[1])), bounded(values)
    frame: Any = X  # pandas is optional
    numbers = frame.select_dtypes("number", exclude="timedelta")
    names, arrays = list(map(str, numbers.columns)), [numbers.to_numpy(np.float64, na_value=np.nan)]
    for name, cells in frame.select_dtypes(exclude=["number", "datetime", "datetimetz"]).items():
        missing, cells = cells.isna().to_numpy(), cells.astype(str)
        for category in cells[~missing].value_counts().sort_index().nlargest(MAX_CATEGORIES).index:
            names.append(indicator(str(name), category))
            arrays.append(np.where(missing, np.nan, cells == category)[:, None])
    if not len(frame) or not names:
        raise SihdError(f"X has {len(frame)} rows and {len(names)} usable columns, and needs at least one of each")
    order = sorted(range(len(names)), key=names.__getitem__)
    return tuple(names[index] for index in order), bounded(np.hstack(arrays)[:, order])
