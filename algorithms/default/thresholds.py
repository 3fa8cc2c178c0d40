"""Every threshold of the default algorithm, with its meaning. docs/method.md defines the terms."""

# A source's window
HISTORY_ROWS = 32  # that a source keeps of its past
LOCAL_AXES = 32  # on which a source's rows are compared
SUMMARY_ROWS = (320, 2048)  # that a source sends, when its rows are wide and narrow
SUMMARY_CELLS = 1 << 20  # which set the number between those
BRIEF_ROWS = 8  # that it sends when there are too many sources

# The reservoir
RESERVOIR_POINTS = (256, 2048)  # when rows are wide and narrow
RESERVOIR_CELLS = 1 << 21  # which set the number between those
WINDOW_POINTS = 192  # that a window shows at least, however long the stream
KEPT_POINTS = 16  # of each cluster, however rare it becomes
UNFAMILIAR_SHARE = 1 / 8  # of the reservoir is kept for points that fit nothing
MOST_CLUSTERS = 128  # in the catalogue, unless more are asked for

# The embedding
TAIL = 0.005  # the share of a column's cells at each end that does not count for its range
BEND = (1.0, 6.0)  # interquartile ranges from the median, beyond which long tails and short ones are compressed
SPARSE_BEND = 0.05  # the same as a share of the range, for a column that mostly holds one value
WILD = 64.0  # interquartile ranges from the median, beyond which a column's range does not count
VOID = 1000.0  # times the rest of a column's range: a gap that is closed up
RESOLUTION = 0.002  # differences under this share of a column's range are blurred
FLAG_BLUR = 0.2  # of its step: the blur of a column with under GRADED values. Any other has half of its step
GRADED = 6
FEW_VALUES = 12  # a column with no more is discrete
RELATED = 0.4  # a discrete column counts only if it has this correlation with another column
ONE_WAY = 0.9  # a column is a meter if its rises outnumber its falls, or the reverse, by this share of both
LEAST_STEPS = 16  # from row to row, on which a meter or a tag is judged
AXES = 80  # principal axes
PULL = 3.0  # in a covariance, no vector counts as longer than this many times the median
LOCAL_STEPS = 5  # from each point to its nearest, which show the noise
SHRINKAGE = 1.0  # of a covariance of noise, in its mean variance, before it is inverted

# Aligning sources
APART = 0.8  # of the variance within sources: the squared gap between them for which they are not aligned
UNEXPLAINED = 0.5  # of all variance: the mean squared gap for which standardising each source is tried
ALIKE = 0.33  # and kept, if it leaves this share of the gap that chance would
CHANCE_GAP = 0.02  # of all variance, which is first taken off the gap that chance would leave
ANCHORS = 60  # at most
ANCHOR_POINTS = 30  # for each anchor
ALIGNMENT_ROUNDS = 4  # of sharing the points and taking out offsets
SOFTNESS = 0.2  # of the assignment to anchors, in mean squared distances to the nearest
SOFTEST = 0.08  # and at most this share of the variance, or in noisy rows it would reach from one mode to another
DIVERSITY = 4.0  # how hard each anchor is made to draw on all sources
OFFSET_POINTS = (60.0, 5.0)  # a source's offset, overall and about an anchor, is halved if it rests on so few points

# Partitions
FEW_POINTS = 8  # are not partitioned
NEIGHBOURS = (4, 15)  # that each point is linked to, among few points and many
POINTS_PER_NEIGHBOUR = 20  # which set the number between those
RESOLUTIONS = (0.08, 0.15, 0.25, 0.4, 0.6, 0.9, 1.4)  # of modularity, one for each offer when no number is asked for
ISLAND_RESOLUTION = 0.001  # at which communities are islands, with next to no links between them
TRIALS = 2  # offers from each method when a number is asked for
RESTARTS = 3  # of k-means, for each
LAYOUT_AXES = 4  # in which the graph is laid out
LAYOUT_ROUNDS = 80
PUSHES = 5  # from random points, for each pull along a link
MIXTURE_AXES = 10  # on which each Gaussian has a covariance of its own
MIXTURE_PRIOR = 10  # points' worth of the pooled covariance that is added to that
MIXTURE_FLOOR = 1e-3  # of the mean variance, which is added too
MIXTURE_ROUNDS, POLISH_ROUNDS = 15, 4  # from k-means, and from a cut of the graph
SEPARATION = 2.7  # deviations between distinct clusters. The halves of one Gaussian lie 2.65 apart
EVEN_SEPARATION = 3.6  # the same in three dimensions or fewer. The halves of an even spread lie 3.46 apart
FLAT = 0.05  # points fill three dimensions or fewer if the others hold under this share of their variance
LINKED = 0.001  # the share of a group's links under which another is not its neighbour
LINE_SHRINKAGE = (0.3, 8.0)  # of the covariance under which groups are told apart: always, and for each axis per point
OVERFIT = 1.0  # added to those for each axis per point, since few points in many axes can be cut cleanly anywhere
DIP = 3.5  # standard errors by which the density must fall between two clusters that are not so far apart
OWN = 0.67  # a group is one source's own if that has this share of it, beyond the source's share of all
FAR = 0.66  # of the variance: the squared gap for which such a group is a cluster
LOYALTY = 0.1  # added to the merit of the catalogue's own partition
LARGE_ISLAND = 0.2  # of an even share: as many islands as are asked for are the clusters, if each has so many points
TWO_MODES = 0.4  # log likelihood a point: an island may be cut if two Gaussians gain so much over one
LUMPY = 0.05  # an island may be cut to reach the number asked for if its modularity is so far above chance
CONVEX_CUT = 2.0  # a partition is not made convex if it would then cut so many times the links
TRADE = 2.0  # times the smallest cluster's size, for which a hidden one takes its place
HIDDEN_SEPARATION = 3.0  # deviations between its parts
DWELL = 0.2  # the share of consecutive points, beyond chance, that must lie in the same part of a divided cluster
SLOW_DIRECTIONS = 2  # the slowest in time, along which a cluster is tried in halves
DWELL_ROUNDS = 4  # of redrawing borders
STRAY = 2.5  # a point is noise if its neighbours lie so many times closer to their own neighbours than to it
STRAY_SPREADS = 4.0  # or if that ratio passes its ninth decile by so many times the way there from its median
HELD = 0.05  # unless it is repeated in this share of all rows
HOLD_ODDS = 3  # a column is slow if a new reading is repeated in the next row so many times as often as not
NEW_LEVELS = 0.25  # and if it has so many different values for each change
HOLD_BLUR = 1.5  # the deviation of the noise that slow columns get, in median steps between near readings
LEAST_ROWS = 3  # in a cluster

# Dense regions
BINS = 48  # of a column's histogram
DENSE = 3.0  # standard errors by which a dense region stands above its flanks
SHARED = 5.5  # standard errors by which two regions must overlap to seed a cluster
TIGHT = 0.5  # a cluster is tight in a column if its deviation is under this share of the column's
UNCORRELATED = 5.0  # log likelihood a row: where correlations explain more, neighbours see the clusters
ONE_SUBSPACE = 0.6  # if the clusters share this much of their columns, neighbours are sought in those instead
DENSE_GAIN = 0.25  # log likelihood a row, beyond twice what correlations explain, for which dense regions are chosen

# Labels
PROTOTYPES = 96  # for all clusters together, or so
PROTOTYPE_POINTS = 20  # for each, at least
DISCRIMINANT_SHRINKAGE = 0.03  # of the covariance within clusters, in its mean variance
VARIANCE_FLOOR = 0.1  # added to a prototype's variance in each column, as a share of the mean over columns
CATEGORY_SPREAD = 0.25  # the least deviation of a category's column, so that one odd category makes no noise
TEMPER = 3.0  # divides a row's log likelihoods in the hidden Markov chain, since its errors are not independent
COMMON = 0.1  # a prototype is remote if this share of the rows lies only far from it
UNFAMILIAR = 4.5  # deviations in one column that make a row unfamiliar
FAMILIAR_SHARE, NEW_ROWS = 0.99, 1.15  # or more: what this share of the reservoir keeps within, times this

# Revising the catalogue
FRESH = (0.25, 0.5)  # the share of the stream's rows that may be newer than the partition, while young and later
YOUNG = 5.0  # a stream is young until each point of the reservoir stands for so many rows
MISFIT = 0.1  # the share of a window that may fit nothing
MISFIT_POINTS = 24  # unless fewer such points have built up
UPHEAVAL = 0.5  # and the share past which a birth is not enough, since what is new may be several modes
NEWS = 0.33  # births are sought when this share of the unfamiliar points is new, or of one source's window unfamiliar
BIRTH_RESOLUTION = 0.35  # of modularity, at which unfamiliar points are grouped
BIRTH_TRIES = 16  # groups that are examined at a time, the most promising first
BIRTH_POINTS = 6  # that a new cluster needs
BIRTH_ROWS = 16  # that they must stand for
CLEAR_COLUMN, CLEAR_OVERALL = 4.5, 2.5  # deviations in one column, or on average, by which a cluster stands clear
CLEAR_RANGE = 0.33  # of that one column's range
WILD_ROWS = 0.02  # the share of a cluster's rows that do not count for how far it reaches
LEAST_SPREAD = 0.05  # of a column's range: no cluster's deviation counts as less, for standing clear or for drift
HABIT = 1.5  # divides the gaps that two of the catalogue's clusters need, and multiplies those for parts of one
DRIFT_POINTS = 20  # points in a block, whose mean is compared with the cluster's centre
DRIFT = 1.0  # deviations in one column
DRIFT_CHANCE = 5.0  # and times what the mean of a block usually strays
SETTLING_BLOCKS = 3  # teach what is usual, and cannot drift
AVERAGED_BLOCKS = 10  # then the centre stands still, so that even a slow drift adds up
WANDER_BLOCKS = 50  # over which the usual straying is averaged
TELLING = 0.2  # a subspace has the columns that tell at least this share of what the best one does
