"""Which failures are told in one line. Any other is a bug, and keeps its traceback."""

from __future__ import annotations

import re

from ..common.errors import SihdError

# A runner's workers pass on only an error's text, and native code has words of its own.
_NO_MEMORY = re.compile(r"MemoryError\b|std::bad_alloc|can't start new thread|failed to map segment")


def known_cause(error: BaseException | None) -> SihdError | OSError | None:
    """Beam wraps what a stage raises."""
    while error is not None and not isinstance(error, (SihdError, OSError)):
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            return SihdError("memory ran out: try a shorter --window or a smaller --slice_mb, or leave out columns")
        error = error.__cause__ or error.__context__
    return error
