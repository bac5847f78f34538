"""What a table's cells and headings look like: numbers, codes, dates and ids."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.readers.table_rows import DECIMAL_COMMA
from mibes.tasks.table.files import BLANKS

# A column with more numbers than this, and with some text, has probably been typed into by mistake.
MOST_NUMBERS_AMONG_TEXT = 20
MOST_LOOKED_AT = 5000  # of a column's distinct cells
WITH_UNIT = re.compile(r"[-+−]?\d+(?:[.,]\d+)? ?([^\d\s.,]\S*)")
DATE = re.compile(r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](?:\d\d?|[^\W\d]{3,9})[-/. ]\d{4})(?:[ T].*)?")
ID_HEADING = re.compile(
    r"""
      (?i: (?:.*[\W_])? (?:id|mrn) | id[\W_].* )  # such as "row id", "patient_id" or "ID number"
    | .*[a-z] I[Dd]  # "PatientID", but not "lipid"
    | (?i: unnamed \ column \ 1 | unnamed: \ 0 )  # the row numbers that pandas and R save
    """,
    re.VERBOSE,
)


def as_text(value: object) -> str:
    """A code is the same in every file, though a spreadsheet or pandas may have made 1 into 1.0 or 1,0."""
    text = " ".join(str(value).split())
    if text in BLANKS:
        return ""
    whole = re.fullmatch(r"(-?\d+)[.,]0", text)
    return whole[1] if whole else text


def with_decimal_point(text: str) -> str:
    return text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text


def as_number(text: str) -> float | None:
    if cells.is_blank(text):
        return np.nan
    with suppress(Rejected):
        return cells.number(with_decimal_point(text), "cell")
    return None


def are_mostly_numbers(texts: Sequence[str]) -> bool:
    """Numbers that are all followed by the same unit count too."""
    some = texts[:MOST_LOOKED_AT]
    count = sum(as_number(text) is not None for text in some)
    units = [found[1] for found in map(WITH_UNIT.fullmatch, some) if found]
    if len(set(units)) == 1:
        count += len(units)
    return count > MOST_NUMBERS_AMONG_TEXT and count > len(some) / 2


def are_dates(texts: Sequence[str]) -> bool:
    some = texts[:MOST_LOOKED_AT]
    return sum(bool(DATE.fullmatch(text)) for text in some) > len(some) / 2


def names_an_id(heading: str) -> bool:
    return bool(ID_HEADING.fullmatch(heading))
