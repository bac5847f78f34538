"""The paper's Transformer, which takes a whole row as one token, so that features do not attend to one another."""

from torch import Tensor, nn
from torch.nn import functional

from mibes.training.dropout import Dropout


class OneTokenEncoder(nn.TransformerEncoderLayer):
    """A post-norm encoder layer. One token attends only to itself, so its queries and keys are never worked out."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__(width, heads, hidden, dropout, batch_first=True)
        self.dropout = Dropout(dropout)
        self.dropout1 = Dropout(dropout)
        self.dropout2 = Dropout(dropout)

    def forward(self, rows: Tensor) -> Tensor:  # type: ignore[override]
        rows = self.norm1(rows + self.dropout1(self._attend(rows)))
        hidden = self.dropout(functional.relu(self.linear1(rows)))
        encoded: Tensor = self.norm2(rows + self.dropout2(self.linear2(hidden)))
        return encoded

    def _attend(self, rows: Tensor) -> Tensor:
        attention = self.self_attn
        of_values = slice(2 * attention.embed_dim, None)
        values = functional.linear(
            rows, attention.in_proj_weight[of_values], attention.in_proj_bias[of_values]
        )
        if self.training and attention.dropout:
            # Each head's only attention weight is 1, so dropout acts on whole heads.
            kept = functional.dropout(rows.new_ones(len(rows), attention.num_heads), attention.dropout)
            values = values * kept.repeat_interleave(attention.head_dim, dim=1)
        attended: Tensor = attention.out_proj(values)
        return attended


def transformer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 64),
        Dropout(0.1),
        *(OneTokenEncoder(64, 8, 256, 0.1) for _ in range(3)),
        nn.LayerNorm(64),
        nn.Linear(64, outputs),
    )
