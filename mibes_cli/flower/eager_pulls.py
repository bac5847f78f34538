"""Flower announces a message before all of it has arrived. Whoever looks that early would wait a second or more."""

from flwr.supercore.inflatable import inflatable_utils

FIRST_WAIT_S = 0.04  # it doubles each time


def wait_less_for_contents() -> None:
    for function in (inflatable_utils.pull_objects, inflatable_utils.pull_and_inflate_object_from_tree):
        function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "initial_backoff": FIRST_WAIT_S}
