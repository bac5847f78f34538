"""Run a released model, without torch."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.core.layout import Layout
from mibes.learning.lookup import get_task, plan_from_dict

FILE_NAME = "model.onnx"
CARD_KEY = "mibes"
VERSION = 2  # format 1 has no `facts`, and no solved networks


class Model:
    def __init__(self, source: Path | bytes) -> None:
        """`source` is the model's file, the folder that it was trained into, or the file's contents."""
        path: Path | str = "The model in use"
        if isinstance(source, Path):
            path = source / FILE_NAME if source.is_dir() else source
            if not path.is_file():
                raise MibesError(f"{path}: no model here. Make one with `mibes train`.")
            source = path.read_bytes()
        self.contents = source
        self.notices: list[str] = []  # on what is out of date, once it has been adapted
        import onnxruntime  # 40 MB that a bridge or a node without a model does not need

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
            card = json.loads(self._session.get_modelmeta().custom_metadata_map[CARD_KEY])
            version = card["version"]
            if version <= VERSION:
                self.about: dict[str, Any] = card["about"]
                self.plan = plan_from_dict(card["plan"])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise MibesError(f"{path}: is damaged, or is not a MIBES model: {error}") from error
        if version > VERSION:
            raise MibesError(f"{path}: is in format {version}, and this MIBES reads up to format {VERSION}.")

    def adapt(self, task: str, present: Layout) -> str | None:
        """Make its plan follow the present building. Returns why it cannot serve that task there, or None."""
        if self.plan.task != task:
            return f"it was made for the {self.plan.task} task"
        self.plan = replace(self.plan, layout=self.plan.layout.adapted(present, self.about["trained_ms"]))
        self.notices = get_task(task).outdated(self.plan.layout, present)
        return get_task(task).misfit(self.plan.layout, present)

    def score(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = self._session.run(None, {"inputs": inputs})[0]
        return logits
