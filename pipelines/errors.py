"""Failures that a scheduler can tell apart by exit code. Any other SihdError exits with 1."""

from ..algorithms.base import SihdError


class UsageError(SihdError):
    exit_code = 2


class TooManyRejected(SihdError):
    exit_code = 3


class FolderBusy(SihdError):
    exit_code = 4
