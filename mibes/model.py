"""Run a released model, without torch."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from mibes.errors import MibesError
from mibes.tasks import plan_from_dict

FILE_NAME = "model.onnx"
CARD_KEY = "mibes"
VERSION = 1

onnxruntime.disable_telemetry_events()


class Model:
    def __init__(self, path: Path) -> None:
        """`path` is the model's file, or the folder that it was trained into."""
        path = path / FILE_NAME if path.is_dir() else path
        if not path.is_file():
            raise MibesError(f"{path}: no model here. Make one with `mibes train`.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=["CPUExecutionProvider"]
            )
            card = json.loads(self._session.get_modelmeta().custom_metadata_map[CARD_KEY])
            version, simulated, plan = card["version"], card["simulated"], card["plan"]
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise MibesError(f"{path}: is damaged, or is not a MIBES model: {error}") from error
        if version != VERSION:
            raise MibesError(f"{path}: is in format {version}, and this MIBES reads format {VERSION}.")
        self.simulated = bool(simulated)
        self.plan = plan_from_dict(plan)

    def score(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = self._session.run(None, {"inputs": inputs})[0]
        return logits
