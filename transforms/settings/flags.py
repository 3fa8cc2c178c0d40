"""Settings are dataclass fields that carry their own help, so that the command line is derived from them."""

from __future__ import annotations

from dataclasses import field
from typing import Any


def flag(default: Any, help_: str, metavar: str | None = None, choices: tuple[str, ...] | None = None) -> Any:
    """A field that is also `--its_name`. A tuple is given with commas, and a bool is a switch."""
    return field(default=default, metadata={"help": help_, "metavar": metavar, "choices": choices})
