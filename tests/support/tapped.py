"""A federation in this process whose messages a test can read and meddle with."""

from flwr.app import Array

from client_app.main import make_app
from client_app.work import holding
from mibes.learning.lookup import make_settings
from mibes.learning.plan import Plan
from mibes.learning.run_record import Run
from mibes_lab.federation.grid import InProcessGrid
from server_app.rounds import federate


class Tapped(InProcessGrid):
    """Keeps every reply, after `meddle` has changed it or, by returning False, lost it."""

    def __init__(self, dataset, meddle, source=None):
        app = make_app(
            source or (lambda context, plan: holding(dataset.nodes[context.node_config["name"]], plan))
        )
        super().__init__(app, {name: {"name": name} for name in dataset.nodes})
        self.meddle, self.replies, self.sent = meddle, [], []

    def push_messages(self, messages):
        self.sent += messages
        return super().push_messages(messages)

    def pull_messages(self, message_ids):
        names = {node.node_id: node.name for node in self.get_nodes()}
        replies = super().pull_messages(message_ids)
        replies = [
            reply for reply in replies if self.meddle(names[reply.metadata.src_node_id], reply) is not False
        ]
        self.replies += replies
        return replies


def train(
    dataset, meddle=lambda name, reply: None, *, task="room", source=None, hold_out=(), rivals=None, **changes
):
    settings = make_settings(
        task, {"rounds": 2, "steps": 10, "round_timeout_s": 0.1, "join_timeout_s": 0.1, **changes}
    )
    grid, run = Tapped(dataset, meddle, source), Run(plan={}, simulated=True)
    return federate(
        grid,
        Plan(task, dataset.layout, settings, hold_out=hold_out),
        dataset.layout.nodes,
        run,
        rivals=rivals or {},
    ), grid


def move(change):
    def meddle(content):
        content["sums"]["move"] = Array(change(content["sums"]["move"].numpy()))

    return meddle


def count(key, value):
    return lambda content: content["counts"].update({key: value})


def is_training(reply):
    return reply.metadata.message_type == "train"
