"""Every threshold of scores and alerts, with its meaning. docs/alerts.md defines the terms."""

MINUTE, HOUR, DAY = 60e6, 3600e6, 86400e6  # in microseconds

# A source's baseline
WARM_UP = 64  # rows that make the first baseline, and are not scored against one
LEAST_CELLS = 32  # that a column needs before it counts
REFIT_ROWS = (32, 512)  # the baseline is fitted again after a quarter more rows, but within these
MEMORY_ROWS, MEMORY_TIME = 16_000, 14 * DAY  # the past fades by 1/e over whichever of these is longer
BLOCK_CELLS, BLOCK_COLUMNS = 8192, (8, 64)  # correlations are kept within blocks of columns, of so many cells in all
RIDGE = 0.02  # added to each column's variance, as a share of it
YOUNG_RIDGE = 0.3  # and this for each column per row learnt
WANDER_RIDGE = 4.0  # and this over the square of its independent readings
FREEDOM = (1.5, 0.3)  # of a column's Student distribution: the first, plus the second for each independent reading
CATEGORY_SPREAD = 0.15  # no category's deviation counts as less
FARTHEST = 30.0  # deviations: a cell counts as lying no further out
LEARNT_DEVIATIONS = 6.0  # and no further than this when it is learnt

# A row's surprise
SMOOTHING = 0.125  # the weight of the latest row in a moving average
SMOOTHED_DEVIATIONS = 4.0  # the most that one cell adds to its column's average
SMOOTHED_FLOOR = (
    0.05,
    2.0,
)  # added to that average's variance: the first, and the second over the independent readings
DISTANCE_SPREAD = (0.1, 0.6)  # the least spreads of the distance over all columns, and of those in one column
PRIOR_ROWS = 200.0  # rows' worth of belief that the distances are those of a Gaussian
LEARNT_SURPRISE = 4.0  # the most that a row adds to the usual distances
YOUNG_ROWS = 32.0  # a baseline of so few rows doubles the variance of the distances

FLEET_SHARE = 0.25  # of the fleet's score in a row's, where that is the higher

# Holding rows back
LEVEL_SURPRISE = 8.0  # the most that one row adds to the level, which is the moving average of surprise
HOLD_LEVEL = 2.0  # the level above which rows are held back
LOOK_BACK = 8  # rows before that which are held back too
LAG = 16  # rows that wait before they are learnt
CALM = 32  # ordinary rows that end a spell of held rows, or an incident
LASTING_ROWS, LASTING_TIME = 1000, (6 * HOUR, 7 * DAY)  # a change is usual after so many rows, but within these times
NEW_NORMAL = 0.25  # it then has at least this share of the baseline
RECURRENCES = 4  # incidents after which their rows are learnt

# Alerts
ALLOWANCE = 5.0  # the surprise that a row may have without adding to the evidence. It scores one half
EVIDENCE = 20.0  # that opens an alert
LEAST_ROWS = 2  # that must share it
NAMED_COLUMNS = 3  # behind a score or an alert
NAMED_SHARE = 0.25  # of the first column's part in the distance, which the others must have
PATIENCE = (4.0, 6.0)  # an absence is a loss after so many usual gaps, plus so many of their deviations
LEAST_GAPS = 8  # that must have been seen first
LOST_ROWS = 12  # no column is lost sooner
SILENT_TIME = 5 * MINUTE  # and no source is silent sooner, unless a window is shorter

# The fleet
FLEET_ROWS, FLEET_CELLS = (64, 512), 1 << 18  # the sample of its usual rows, within so many cells
OFFERED_ROWS = 16  # that a source offers to it from each window
WITNESSES = 3  # rows of an incident that are compared with it in each window
NEIGHBOURS = 8  # in the sample, for each of those
FAMILIAR = 4.5  # deviations from the neighbours, in each column, within which a row is in their mode
MOST_SOURCES = 250_000  # that are watched
