"""The names under which server and nodes find things in a Flower message. docs/federation.md has the messages."""

# Queries
SCHEMA = "schema"  # also the name of its sum
DESCRIBE = "describe"
START = "start"
CALIBRATE = "calibrate"
PING = "ping"
HAND_OVER = "hand_over"  # the second step of a masked question
UNSEAL = "unseal"  # and the third

# Records
CONFIG = "config"
MODEL = "model"
CONTROL = "control"  # laid out as MODEL is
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
MASKED = "masked"  # the node is to keep its sums until it is told the crowd
TASK = "task"
CROWD = "crowd"

# In MODEL
WEIGHTS = "weights"

# In COUNTS, besides `small_groups.PARTS`
EXAMPLES = "num-examples"
SEVERE = "num-severe"

# In SUMS
CLASSES = "classes"
MOMENTS = "moments"
HISTOGRAMS = "histograms"  # instead of the moments, under differential privacy
MOVE = "move"  # the trained weights, less those that were sent
MOVE_LENGTH = "move-length"
LOSS = "loss"
CALIBRATION = "calibration"
WORDS = "words"  # all the others, packed and masked
TALLY = "tally-"  # followed by MODEL, RULE or the name of a rival
WEIGHTED = (MOVE, MOVE_LENGTH, LOSS)  # these are averaged by the strategy's weights, and the others are added

# Whose answers a tally counts, besides MODEL
RULE = "rule"
IN_USE = "in-use"

# In NOTE. A node sends only codes, and the server has the words.
SHORTAGE = "shortage"
REFUSAL = "refusal"
WAS_CUT = "was-cut"
OFFER = "offer"
KEYRING = "keyring"
SEAL = "seal"

# Shortages, besides the task's own
ALL_HELD_OUT = "all-held-out"
FEW_PEOPLE = "few-people"
FEW_GROUPS = "few-groups"
BUDGET_SPENT = "budget-spent"

# Refusals, besides `masks.BAD_CROWD` and `fixed_point.OUT_OF_RANGE`
NOT_A_NUMBER = "nan"
NEEDS_MASKS = "needs-masks"
NEEDS_NOISE = "needs-noise"
NO_MASK_KEYS = "no-mask-keys"
NOT_WITH_NOISE = "not-with-noise"
OWN_CODE = "own-code"
OTHER_GROUPS = "other-groups"
BAD_FILE = "bad-file"
