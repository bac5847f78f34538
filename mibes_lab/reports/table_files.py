"""Save a table for a spreadsheet and for a paper."""

import math
from pathlib import Path

from pandas import DataFrame

from mibes.core.cells import for_spreadsheet
from mibes.core.files import write_atomically
from mibes_lab.reports.formatting import heading, p_value

LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: f"${sign}$" for sign in "<>|"},
        **{
            sign: "{" + sign + "}" for sign in "[*"
        },  # at the start of a row, they would belong to the line break
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "ε": r"$\varepsilon$",
        "β": r"$\beta$",
        "–": "--",
        "\n": " ",
    }
)
HEADINGS = {
    "cohens_d": "Cohen's $d$",
    "t_p": "$p$, $t$ test",
    "wilcoxon_p": "$p$, Wilcoxon",
    "mcnemar_p": "$p$, McNemar",
    "holm_p": "$p$, Holm",
}


def save_table(table: DataFrame, folder: Path, name: str, data: str, *, quick: bool) -> None:
    """Both files say whether the `data` was recorded or simulated. The LaTeX one needs the package booktabs."""
    as_text = table.map(for_spreadsheet).assign(data=data, quick=quick).to_csv(index=False)
    write_atomically(folder / f"{name}.csv", as_text.encode())
    source = f"From {data} data{', with the short training of a quick study' if quick else ''}"
    write_atomically(folder / f"{name}.tex", f"% {source}\n{latex(table)}".encode())


def latex(table: DataFrame) -> str:
    """pandas escapes neither Greek letters nor "<", so the cells are given to it as text."""
    cells = DataFrame(
        {
            HEADINGS.get(name) or _escaped(heading(name)): [_cell(value, name) for value in table[name]]
            for name in table.columns
        }
    )
    alignment = "".join("r" if kind.kind in "iuf" else "l" for kind in table.dtypes)
    return cells.style.hide(axis="index").to_latex(hrules=True, column_format=alignment)


def _cell(value: object, column: str) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "--"
    if isinstance(value, float):
        return _escaped(p_value(value)) if column.endswith("_p") else f"${value:.3f}$"
    return _escaped(str(value))


def _escaped(text: str) -> str:
    return text.translate(LATEX)
