"""Arrow's compute functions, which are made on import, so that a type checker cannot see them."""

from typing import Any

import pyarrow.compute

pc: Any = pyarrow.compute
