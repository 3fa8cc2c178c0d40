"""Every threshold of scores and alerts, with its meaning. docs/alerts.md defines the terms.

Kernels are compiled with these values, so delete `__pycache__` after changing one.
"""

MINUTE, HOUR, DAY = 60e6, 3600e6, 86400e6  # in microseconds

# A source's baseline
WARM_UP = 64  # rows that make the first baseline, and are not scored against one
LEAST_CELLS = 32  # that a column needs before it counts
REFIT_ROWS = (32, 512)  # the baseline is fitted again after a quarter more rows, but within these
MEMORY_ROWS, MEMORY_TIME = 16_000, 14 * DAY  # the past fades by 1/e over whichever of these is longer
BLOCK_CELLS, BLOCK_COLUMNS = 8192, (8, 64)  # correlations are kept within blocks of columns, of so many cells in all
RIDGE = (0.01, 0.08)  # added to a column's variance, as a share: the first, and the second for each column per row
FREEDOM = (1.25, 0.3)  # of a column's Student distribution: the first, and the second for each independent reading
CATEGORY_SPREAD = 0.15  # no category's deviation counts as less
FARTHEST = 100.0  # deviations: no cell counts as lying further out
LEARNT_DEVIATIONS = 5.0  # and none of a usual row is learnt as lying further than this

# A row's surprise
CELL_SHARE = 0.25  # of the cells in the distance over all columns. The residuals have the rest
SMOOTHING = 0.125  # the weight of the latest row in a column's moving average of residuals
SMOOTHED_DEVIATIONS = 3.0  # the most that one residual counts in it
SMOOTHED_FLOOR = (0.015, 2.0)  # added to its variance: the first, and the second over the independent readings
DISTANCE_SPREAD = (0.08, 0.75)  # the least spreads of the distance over all columns, and of those in one column
PRIOR_ROWS = 80.0  # rows' worth of belief that the distances are those of a Gaussian
LEARNT_SURPRISE = 3.0  # the most that a row adds to the usual distances
FLEET_SHARE = 0.3  # of a row's misfit to the clusters in its score

# Holding rows back from the baseline
LEVEL_SMOOTHING = 0.04  # the weight of the latest row in the level, which is the moving average of surprise
LEVEL_SURPRISE = 40.0  # the most that one row counts in it
HOLD_LEVEL, HOLD_YOUTH = 1.6, 80.0  # rows are held above this level, or twice this with so few rows learnt
HOLD_ROWS = 8  # before and after those, which are held too
GLITCH_ROWS = 32  # at the start of a spell of held rows, which are learnt no further out than FARTHEST
LAG = 16  # rows that wait before they are learnt
LASTING_ROWS, LASTING_TIME = 1000, (6 * HOUR, 7 * DAY)  # a spell is learnt after so many rows, but within these times
NEW_NORMAL = 0.1  # it then has at least this share of the baseline
RETURNS, RETURN_ROWS = 5, 8  # held rows are learnt too once the source has so often come back, for so many rows
JUMP = 4.0  # the rise in surprise from one row to the next with which it must have left, as for another mode

# Alerts
ALLOWANCE = 4.5  # the surprise that a row may have without adding to the evidence. It scores about one half
YOUTH = (100.0, 0.25)  # surprise counts half with so few rows, times the greatest autocorrelation or at least this
RESTLESS = (8.0, 1.6)  # and is divided by one plus the first times the share of the past in incidents, up to the second
SETTLED_ROWS = 1000  # that are learnt before incidents count in that share, since a young source meets its modes
EVIDENCE = 10.0  # that opens an incident
ROW_SHARE = (0.3, 0.8)  # of that, which one row may add: alone, and if it agrees with the row before
AGREEMENT = 0.2  # the cosine between two rows' residuals, above which they agree
CALM_ROWS = 20  # with no raised one, that end an incident
NAMED_COLUMNS = 3  # behind a score or an alert
NAMED_SHARE = 0.5  # of the first column's deviation, which the others must have
PATIENCE = (4.0, 6.0)  # an absence is a loss after so many usual gaps, plus so many of their deviations
HABIT, HABIT_LOSSES = 2.0, 3  # and after this many times the length that so many earlier losses have reached
LEAST_GAPS = 8  # that must have been seen before there is a loss
LOST_ROWS = 12  # no column is lost sooner
SILENT_TIME = 5 * MINUTE  # and no source is silent sooner, unless a window is shorter

# Modes of the fleet
MOST_SOURCES = 250_000  # that can raise alerts
FLEET_ROWS, FLEET_CELLS = (64, 512), 1 << 18  # the sample of its usual rows, within so many cells
OFFERED_ROWS = 16  # that a source offers to it from each window
PIECE_ROWS, MOST_PIECES = (10, 12), 8  # an incident is compared with it in pieces: their least rows, and their usual
WITNESSES = 5  # rows that stand for a piece
NEIGHBOURS = 8  # in the sample, for each of those
COMPARED_COLUMNS = 48  # in which neighbours are sought: those in which the witness lies furthest out
FARTHEST_GAP = 6.0  # deviations: the most that one of them counts in that search
SAME_SOURCE = 1.3  # multiplies the squared distance of a source's rows, for each of its first two among the neighbours
NOISE = 4.0  # of the neighbours' deviations, within which a witness's furthest column needs no other account
FAMILIAR = 2.0  # deviations beyond the greatest that chance gives, within which a piece is in a mode of the fleet
KNOWN = 0.6  # the share of that limit within which it must come to close an open alert
