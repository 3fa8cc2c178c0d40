"""Failures that are told in one line, and that a scheduler can tell apart by exit code."""

import re

# A runner's workers pass on only an error's text, and native code has words of its own.
_NO_MEMORY = re.compile(r"MemoryError\b|std::bad_alloc|can't start new thread|failed to map segment")


class SihdError(ValueError):
    """A fault in the input or the settings. Its message is all that the user needs to see."""

    exit_code = 1


class UsageError(SihdError):
    exit_code = 2


class TooManyRejected(SihdError):
    exit_code = 3


class FolderBusy(SihdError):
    exit_code = 4


def known_cause(error: BaseException | None) -> SihdError | OSError | None:
    """Beam wraps what a stage raises. An error with no known cause is a bug, and keeps its traceback."""
    while error is not None and not isinstance(error, (SihdError, OSError)):
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            return SihdError("memory ran out: try a shorter --window or a smaller --slice_mb, or leave out columns")
        error = error.__cause__ or error.__context__
    return error
