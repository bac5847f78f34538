"""The names under which server and nodes find things in a Flower message."""

DESCRIBE = "describe"  # the query that asks for moments and the count of each class
CALIBRATE = "calibrate"  # the query that asks for the counts from which thresholds are chosen

# Records
CONFIG = "config"
MODEL = "model"
METRICS = "metrics"
MOMENTS = "moments"
SCORES = "scores"
NOTE = "note"

# In CONFIG
PLAN = "plan"
ROUND = "round"
NODE = "node"
PROXIMAL_MU = "proximal-mu"
IN_USE = "in-use"

# In MODEL, MOMENTS and NOTE
WEIGHTS = "weights"
CENTRE = "centre"
VALUES = "values"
CLASSES = "classes"
CODE = "code"

# In METRICS
EXAMPLES = "num-examples"
SEVERE = "num-severe"
LOSS = "loss"

# In SCORES
MODEL_TALLY = "model"
RULE_TALLY = "rule"
IN_USE_TALLY = "in-use"

ALL_HELD_OUT = "all-held-out"  # a code for NOTE, besides those of the task's `shortages`
