"""Say how a building's anchors have changed since a model was trained, and what to do about it."""

from mibes.core.layout import Layout


def anchor_changes(trained: Layout, present: Layout) -> list[str]:
    """`trained` has been adapted to `present`."""
    notices = []
    for anchor in trained.anchors:
        if anchor.is_gone and present.column(anchor.name) is None:
            notices.append(f"It answers without the anchor {anchor.name}, which has gone. Train again.")
        elif anchor.is_gone:
            notices.append(
                f"It answers without the anchor {anchor.name}, which has moved. Survey the rooms again, and train."
            )
    for anchor in present.anchors:
        if trained.column(anchor.name) is None:
            notices.append(
                f"It does not use the new anchor {anchor.name}. Survey the rooms again, and train."
            )
    return notices
