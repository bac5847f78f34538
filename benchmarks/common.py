"""How every benchmark reports: a figure beside its target, and a failing status if any is missed."""

import sys

missed: list[str] = []


def target(name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    bound = f"at least {at_least:g}" if at_least is not None else f"at most {at_most:g}"
    print(f"{name}: {value:.4g} ({bound}{'' if met else ', MISSED'})", flush=True)
    if not met:
        missed.append(name)


def finish() -> None:
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)
