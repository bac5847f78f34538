"""A federation in this process whose messages a test can read and meddle with."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from flwr.app import Array

from client_app.home import Home
from client_app.main import make_app
from client_app.work import holding
from mibes.learning.lookup import make_settings
from mibes.learning.plan import Plan
from mibes.learning.release.run_record import Run
from mibes.privacy.keyring import Keyring
from mibes_lab.federation.grid import InProcessGrid
from server_app.rounds import federate


def live_homes(nodes, **changes):
    """Each node with its own mask keys and the rules of a live one."""
    keys = {node: X25519PrivateKey.generate() for node in nodes}
    public = {node: key.public_key() for node, key in keys.items()}
    return {node: Home(keyring=Keyring(node, keys[node], public), **changes) for node in nodes}


class Tapped(InProcessGrid):
    """`meddle` may change a reply or, by returning False, make it come too late. `received` has those too."""

    def __init__(self, dataset, meddle, source=None, homes=None):
        app = make_app(
            source or (lambda context, plan: holding(dataset.nodes[context.node_config["name"]], plan)),
            homes and (lambda context: homes[context.node_config["name"]]),
        )
        super().__init__(app, {name: {"name": name} for name in dataset.nodes})
        self.meddle = meddle
        self.sent = []
        self.replies = []
        self.received = []  # as (node, reply)

    def push_messages(self, messages):
        self.sent += messages
        return super().push_messages(messages)

    def pull_messages(self, message_ids):
        names = {node.node_id: node.name for node in super().get_nodes()}
        replies = list(super().pull_messages(message_ids))
        self.received += [(names[reply.metadata.src_node_id], reply) for reply in replies]
        replies = [
            reply for reply in replies if self.meddle(names[reply.metadata.src_node_id], reply) is not False
        ]
        self.replies += replies
        return replies


def train(
    dataset,
    meddle=lambda name, reply: None,
    *,
    task="room",
    source=None,
    hold_out=(),
    rivals=None,
    homes=None,
    masked=False,
    resume=None,
    on_round=lambda state: None,
    **changes,
):
    quick = {"rounds": 2, "steps": 10, "round_timeout_s": 0.1, "join_timeout_s": 0.1}
    plan = Plan(task, dataset.layout, make_settings(task, quick | changes), hold_out=hold_out)
    grid = Tapped(dataset, meddle, source, homes or (live_homes(dataset.nodes) if masked else None))
    state = federate(
        grid,
        plan,
        list(dataset.nodes),
        Run(plan={}, simulated=True),
        on_round,
        resume=resume,
        rivals=rivals or {},
        masking=lambda connected: "" if masked else "this is a test",
    )
    return state, grid


def step_of(message):
    return message.metadata.message_type.removeprefix("query.")


def move(change):
    def meddle(content):
        content["sums"]["move"] = Array(change(content["sums"]["move"].numpy()))

    return meddle


def count(key, value):
    return lambda content: content["counts"].update({key: value})


def is_training(reply):
    return reply.metadata.message_type == "train"
