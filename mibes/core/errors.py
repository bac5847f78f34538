"""The two ways input goes wrong: the operator's stops the command, a peer's is counted and skipped."""

from pydantic import ValidationError


class MibesError(Exception):
    """Something the operator can mend. The message says where, what and how."""


class NewerFormat(MibesError):
    """A file from a later release, which must be left alone."""


class Rejected(ValueError):
    """One line, cell or message that cannot be used.

    `reason` comes from a small fixed vocabulary, so that it can key a counter.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(detail or reason.replace("_", " "))
        self.reason = reason


def explain(error: ValidationError) -> str:
    """Pydantic's findings on one line, without the offending values, which may be secrets."""
    findings = []
    for finding in error.errors():
        place = ".".join(map(str, finding["loc"]))
        problem = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "extra_forbidden":
            problem = "there is no such setting"
        findings.append(f"{place}: {problem}" if place else problem)
    return "; ".join(findings)
