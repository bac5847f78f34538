"""Turn trained weights into a released model."""

import json
import logging
import time
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from mibes.learning.plan import Plan
from mibes.learning.release.released_model import CARD_KEY, VERSION, Model
from mibes.learning.release.run_record import Run
from mibes.training.network import Network


def export_model(plan: Plan[Any], weights: NDArray[np.float32], run: Run) -> bytes:
    """One ONNX file, with the plan in its metadata, so that weights and feature settings cannot part."""
    network = Network(plan, weights)
    for parameter in network.module.parameters():
        parameter.data, parameter.grad = parameter.data.clone(), None  # the exporter mistakes views for ties
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # about the exporter's own internals
        program = torch.onnx.export(
            network.module.eval(),
            (torch.zeros(2, network.input_count),),
            input_names=["inputs"],
            output_names=["logits"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            verbose=False,
        )
    if program is None:
        raise RuntimeError("torch returned no ONNX program")
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    about = {
        "simulated": run.simulated,
        "trained_ms": round(time.time() * 1000),
        "metrics": run.metrics,
        "rule": run.rule,
    }
    card = {"version": VERSION, "about": about, "plan": plan.as_dict()}
    onnx.helper.set_model_props(model, {CARD_KEY: json.dumps(card)})
    return bytes(model.SerializeToString())


def weights_in(model: Model) -> NDArray[np.float32]:
    """The flat weights of a released dense network, whose parameters keep their names in the file."""
    stored = {tensor.name: tensor for tensor in onnx.load_from_string(model.contents).graph.initializer}
    names = [name for name, _ in Network(model.plan).module.named_parameters()]
    return np.concatenate([onnx.numpy_helper.to_array(stored[name]).ravel() for name in names])
