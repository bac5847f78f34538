"""Fill a report's template. Names from users' files stay text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

PERCENTAGES = {"accuracy", "macro_recall", "precision", "recall", "sensitivity", "specificity"}


def figure(value: float | None, metric: str) -> str:
    """A metric as reports and the terminal show it."""
    if value is None:
        return "–"
    if metric in PERCENTAGES:
        return f"{value:.1%}"
    return f"{value:.1f}" if "_per_" in metric or metric.endswith("_s") else f"{value:.3f}"


def heading(metric: str) -> str:
    return (
        metric.upper() if metric in ("mcc", "auroc", "auprc", "f1") else metric.replace("_", " ").capitalize()
    )


def render(template: str, **values: object) -> str:
    environment = Environment(loader=PackageLoader("mibes_lab"), autoescape=True, undefined=StrictUndefined)
    environment.filters.update(figure=figure, heading=heading)
    return environment.get_template(template).render(values)
