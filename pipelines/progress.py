"""A progress bar, on a terminal only."""

from tqdm import tqdm


class Progress(tqdm):
    monitor_interval = 0  # no thread, since a large run forks

    def __init__(self) -> None:
        super().__init__(desc="reading", unit=" rows", unit_scale=True, leave=False, disable=None)

    def clustering(self, rows: int | None) -> None:
        self.set_description("clustering", refresh=False)
        self.reset(rows)

    advance = tqdm.update
