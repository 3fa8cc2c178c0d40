"""The last stage: each kind of output into its files."""

from __future__ import annotations

from ..io.folder import Folder, write_rejects, write_window
from ..io.receipt import Receipt
from ..io.tables import WindowOutput
from ..rows.block import Rejects
from ..rows.windows import Windows
from ..state.checkpoint import StateToSave, StateWriter

Output = WindowOutput | Rejects | StateToSave


class Writer:
    """States share files, so call `flush` after the last."""

    def __init__(self, folder: Folder, windows: Windows) -> None:
        self.folder, self.windows, self.states = folder, windows, StateWriter(folder)

    def write(self, output: Output) -> list[Receipt]:
        match output:
            case WindowOutput():
                return [write_window(self.folder, self.windows, output)]
            case Rejects():
                return [write_rejects(self.folder, self.windows, output)]
            case StateToSave():
                return self.states.add(output)

    def flush(self) -> list[Receipt]:
        return self.states.flush()
