"""The names under which server and nodes find things in a Flower message."""

from mibes.learning.task import Shortage

DESCRIBE = "describe"  # the query that asks for moments and the count of each class
CALIBRATE = "calibrate"  # the query that asks for the counts from which thresholds are chosen

# Records
CONFIG, MODEL, METRICS, MOMENTS, SCORES, NOTE = "config", "model", "metrics", "moments", "scores", "note"
# In CONFIG
PLAN, ROUND, NODE, PROXIMAL_MU, IN_USE = "plan", "round", "node", "proximal-mu", "in-use"
# In MODEL, MOMENTS and NOTE
WEIGHTS, CENTRE, VALUES, CLASSES, CODE = "weights", "centre", "values", "classes", "code"
# In METRICS
EXAMPLES, SEVERE, LOSS = "num-examples", "num-severe", "loss"
# In SCORES
MODEL_TALLY, RULE_TALLY, IN_USE_TALLY = "model", "rule", "in-use"

# A node sends only the code. The words are the server's own.
SHORTAGES: dict[Shortage, str] = {
    "no-records": "has no records",
    "no-labels": "has no labelled records; survey the ward, or import labels",
    "seven-columns": (
        "has only seven-column rows, which name one anchor each; telling rooms apart needs every anchor's "
        "signal, so use the readings column or let the anchors report to the bridge"
    ),
    "no-door": "has no labelled walk past a door of its own",
    "no-verdicts": "has nothing that staff have given a verdict on",
    "no-outcomes": "has no patient whose outcome is known",
    "all-held-out": "has only records that are held back for scoring",
}
