"""Turn one cell of text into a value, or say why not. Live lines and saved files share these."""

import math
import re
from functools import lru_cache
from unicodedata import normalize

from mibes.core.errors import Rejected
from mibes.core.records import MAX_TAG, plausible_rssi

MAX_NAME = 64
NOT_UTF8 = "not_utf8"
BLANKS = frozenset({"", "-", "na", "n/a", "nan", "none", "null"})
FLAGS = {"0": 0, "0.0": 0, "false": 0, "no": 0, "1": 1, "1.0": 1, "true": 1, "yes": 1}


def quoted(text: str) -> str:
    """A cell as it may safely appear in a message."""
    return repr(text[:40]) + ("..." if len(text) > 40 else "")


def is_blank(text: str) -> bool:
    return text.lower() in BLANKS


def number(text: str, column: str) -> float:
    plain = text if text.isascii() else re.sub(r"\s", "", normalize("NFKC", text)).replace("−", "-")
    try:
        value = float(plain)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or "_" in text:
        raise Rejected(f"bad_{column}", f"{column} {quoted(text)} is not a plain number")
    return value


def whole(text: str, column: str, most: int) -> int:
    value = number(text, column)
    if not value.is_integer() or not 0 <= value <= most:
        raise Rejected(f"bad_{column}", f"{column} {quoted(text)} is not a whole number from 0 to {most}")
    return int(value)


def tag(text: str, column: str) -> int:
    return whole(text, column, MAX_TAG)


def flag(text: str, column: str) -> int:
    if text.lower() not in FLAGS:
        raise Rejected(f"bad_{column}", f"{column} {quoted(text)} is not 0 or 1")
    return FLAGS[text.lower()]


def rssi(text: str, column: str = "rssi") -> float:
    value = number(text, column)
    if not plausible_rssi(value):
        raise Rejected(f"bad_{column}", f"{column} {quoted(text)} is not between -127 and 0 dBm")
    return value


@lru_cache(4096)  # a stream repeats the same few, thousands of times a second
def name(text: str, column: str) -> str:
    text = normalize("NFC", " ".join(text.split()))
    if "\ufffd" in text:
        raise Rejected(NOT_UTF8, f"the {column} is not UTF-8 text. Save the file as CSV UTF-8.")
    if not 0 < len(text) <= MAX_NAME or not text.replace("\u200d", "").replace("\u200c", "").isprintable():
        raise Rejected(
            f"bad_{column}", f"{column} {quoted(text)} is not a name of 1 to {MAX_NAME} characters"
        )
    return text


def identifier(text: str, column: str) -> str:
    """A name that may be a number, to which a spreadsheet or pandas may have added `.0`."""
    digits = text.removesuffix(".0")
    return name(digits if digits.isdigit() else text, column)


def for_spreadsheet(cell: object) -> object:
    """A spreadsheet runs text that starts like a formula. A leading apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


class Spellings:
    """Gives names that differ only in letter case, width or a full stop the spelling that was seen first."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __call__(self, text: str, column: str) -> str:
        text = name(text, column)
        return self._first.setdefault(folded(text), text)


def folded(text: str) -> str:
    """The same for texts that differ only in letter case, spacing, width, the form of an accent or a full stop."""
    return " ".join(normalize("NFKC", text).split()).casefold().rstrip(".")
