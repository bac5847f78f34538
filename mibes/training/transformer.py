"""Forward and backward passes of dense networks, without autograd.

At a batch of 64, building and walking autograd's graph costs more than the arithmetic. These passes
write gradients straight into the flat buffer. A network with any other layer goes through autograd.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

Backward = Callable[[Tensor], Tensor]
Step = Callable[[Tensor], tuple[Tensor, Backward]]

MASK_POOL = 2**18
aten = torch.ops.aten


class OneTokenEncoder(nn.TransformerEncoderLayer):
    """A post-norm encoder layer that takes each row as a sequence of one token."""

    def forward(self, rows: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(rows.unsqueeze(1)).squeeze(1)


class _Unsupported(Exception):
    pass


def passes(
    module: nn.Module, rng: np.random.Generator
) -> Callable[[Tensor], tuple[Tensor, Callable[[Tensor], object]]]:
    """A function from inputs to logits, and to one that takes the logits' slope and fills zeroed gradients."""

    def with_autograd(inputs: Tensor) -> tuple[Tensor, Callable[[Tensor], object]]:
        with torch.enable_grad():
            logits = module(inputs)
        return logits.detach(), logits.backward

    try:
        return _Compiler(rng).step(module)
    except _Unsupported:
        return with_autograd


class _Compiler:
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._first = rng, True
        self._pools: dict[float, Tensor] = {}

    def step(self, module: nn.Module) -> Step:
        match module:
            case nn.Sequential():
                return _chain([self.step(layer) for layer in module])
            case nn.Linear():
                return self._linear(module.weight, module.bias)
            case nn.ReLU():
                return _relu
            case nn.Dropout():
                return self._dropout(module.p)
            case nn.LayerNorm():
                return _layer_norm(module)
            case OneTokenEncoder():
                # One token attends only to itself, so queries and keys have no effect and no gradient.
                attention, values = module.self_attn, slice(2 * module.self_attn.embed_dim, None)
                attend = [
                    self._linear(attention.in_proj_weight, attention.in_proj_bias, values),
                    self._dropout(attention.dropout, heads=attention.num_heads),
                    *map(self.step, (attention.out_proj, module.dropout1)),
                ]
                feed = map(
                    self.step, (module.linear1, nn.ReLU(), module.dropout, module.linear2, module.dropout2)
                )
                return _chain(
                    [
                        _residual(attend),
                        self.step(module.norm1),
                        _residual(list(feed)),
                        self.step(module.norm2),
                    ]
                )
        raise _Unsupported

    def _linear(self, weight: Tensor, bias: Tensor, rows: slice = slice(None)) -> Step:
        (weight, weight_slope), (bias, bias_slope) = (
            _with_slope(parameter, rows) for parameter in (weight, bias)
        )
        transposed, first, self._first = weight.t(), self._first, False

        def forward(inputs: Tensor) -> tuple[Tensor, Backward]:
            def backward(slope: Tensor) -> Tensor:
                torch.mm(slope.t(), inputs, out=weight_slope)
                torch.sum(slope, 0, out=bias_slope)
                return slope if first else slope.mm(weight)  # nobody needs the inputs' own slope

            return torch.addmm(bias, inputs, transposed), backward

        return forward

    def _dropout(self, share: float, heads: int = 0) -> Step:
        """Each mask is a stretch of one long random sequence, as drawing afresh would take a fifth of a step."""
        if not share:
            return _chain([])
        self._first = False
        if share not in self._pools:
            self._pools[share] = torch.from_numpy(
                (self._rng.random(MASK_POOL) >= share) / np.float32(1 - share)
            )
        pool, random = self._pools[share], self._rng.random

        def forward(inputs: Tensor) -> tuple[Tensor, Backward]:
            rows, width = inputs.shape
            size = rows * (heads or width)
            source = pool if 2 * size <= MASK_POOL else pool.repeat(2 * size // MASK_POOL + 1)
            mask = source.as_strided(
                (rows, heads or width), (heads or width, 1), int(random() * (len(source) - size))
            )
            if heads:
                mask = mask.unsqueeze(2).expand(rows, heads, width // heads).reshape(rows, width)
            return inputs * mask, mask.mul

        return forward


def _with_slope(parameter: Tensor, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
    if parameter.grad is None:
        raise _Unsupported
    return parameter.data[rows], parameter.grad[rows]


def _chain(steps: Sequence[Step]) -> Step:
    def forward(values: Tensor) -> tuple[Tensor, Backward]:
        backwards = []
        for step in steps:
            values, back = step(values)
            backwards.append(back)

        def backward(slope: Tensor) -> Tensor:
            for back in reversed(backwards):
                slope = back(slope)
            return slope

        return values, backward

    return forward


def _residual(steps: Sequence[Step]) -> Step:
    inner = _chain(steps)

    def forward(inputs: Tensor) -> tuple[Tensor, Backward]:
        outputs, back = inner(inputs)
        return outputs + inputs, lambda slope: back(slope).add_(slope)

    return forward


def _relu(inputs: Tensor) -> tuple[Tensor, Backward]:
    return inputs.relu(), lambda slope: aten.threshold_backward.default(slope, inputs, 0)


def _layer_norm(module: nn.LayerNorm) -> Step:
    (weight, weight_slope), (bias, bias_slope) = _with_slope(module.weight), _with_slope(module.bias)
    shape, wanted = module.normalized_shape, (True, True, True)

    def forward(inputs: Tensor) -> tuple[Tensor, Backward]:
        outputs, mean, scale = torch.native_layer_norm(inputs, shape, weight, bias, module.eps)

        def backward(slope: Tensor) -> Tensor:
            slopes: Sequence[Tensor] = aten.native_layer_norm_backward.default(
                slope, inputs, shape, mean, scale, weight, bias, wanted
            )
            weight_slope.copy_(slopes[1])
            bias_slope.copy_(slopes[2])
            return slopes[0]

        return outputs, backward

    return forward
