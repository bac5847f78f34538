"""The names under which server and nodes find things in a Flower message. docs/federation.md has the messages."""

# Queries
DESCRIBE = "describe"
START = "start"
CALIBRATE = "calibrate"

# Records
CONFIG = "config"
MODEL = "model"
RIVALS = "rivals"  # released models that are scored beside the new one, by name
COUNTS = "counts"
SUMS = "sums"
NOTE = "note"

# In CONFIG
PLAN = "plan"
NODE = "node"
ROUND = "round"
PROXIMAL_MU = "proximal-mu"
LONGEST_MOVE = "longest-move"
RUN = "run"  # the same in a run that has been resumed
LAST_COUNTED = "last-counted"  # the latest round in which this node's move counted

# In MODEL
WEIGHTS = "weights"

# In COUNTS
EXAMPLES = "num-examples"
SEVERE = "num-severe"

# In SUMS
CLASSES = "classes"
MOMENTS = "moments"
MOVE = "move"  # the trained weights, less those that were sent
MOVE_LENGTH = "move-length"
LOSS = "loss"
TALLY = "tally-"  # followed by MODEL, RULE or the name of a rival
WEIGHTED = (MOVE, MOVE_LENGTH, LOSS)  # these are averaged by the strategy's weights, and the others are added

# Whose answers a tally counts, besides MODEL
RULE = "rule"
IN_USE = "in-use"

# In NOTE. A node sends only codes, and the server has the words.
SHORTAGE = "shortage"  # a key of the task's `shortages`, or ALL_HELD_OUT
REFUSAL = "refusal"
WAS_CUT = "was-cut"

ALL_HELD_OUT = "all-held-out"
NOT_A_NUMBER = "nan"
