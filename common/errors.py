"""Failures that a scheduler can tell apart by exit code."""


class SihdError(ValueError):
    """A fault in the input or the settings. Its message is all that the user needs to see."""

    exit_code = 1


class UsageError(SihdError):
    exit_code = 2


class TooManyRejected(SihdError):
    exit_code = 3


class FolderBusy(SihdError):
    exit_code = 4
