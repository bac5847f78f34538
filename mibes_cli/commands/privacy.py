"""What a node's operator decides and checks: which apps it runs, and what it has spent of its privacy budget."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes.core.errors import MibesError
from mibes_cli.commands.options import SiteOption

app = Typer()


@app.command()
def approve(
    app_hash: Annotated[str | None, Argument(metavar="[HASH]", help="Without one, list them.")] = None,
    withdraw: Annotated[bool, Option("--withdraw", help="Take an approval back.")] = False,
    site: SiteOption = Path(),
) -> None:
    """Let this node run an app other than the one that came with its kit."""
    from mibes.site import load_site
    from mibes_cli.flower.approvals import Approvals, hash_of

    loaded = load_site(site)
    if loaded.file.kit != "node":
        raise MibesError(f"{loaded.root}: is not a node's kit. Only those ask for approval.")
    approvals = Approvals(loaded.root)
    if app_hash and withdraw:
        approvals.withdraw(app_hash)
    elif app_hash:
        approvals.approve(app_hash)
    elif withdraw:
        raise MibesError("Give the hash of the app to withdraw.")

    print(approvals.of_the_kit(), "came with the kit")
    for approved in approvals.of_the_operator():
        print(approved, "is approved")
    refused = approvals.last_refused
    if refused.exists() and not approvals.allow(refused.read_bytes()):
        print(hash_of(refused.read_bytes()), f"was refused. Read it with: unzip {refused}")


@app.command()
def privacy(site: SiteOption = Path()) -> None:
    """Show this machine's privacy settings, and what its nodes have spent of their budgets."""
    from client_app.ledger import read_ledger
    from client_app.memory import MemoryOnDisk
    from mibes.core.registry import task_names
    from mibes.privacy.accounting import USUAL_DELTA, epsilon_of
    from mibes.site import load_site
    from server_app.masking import at_site

    loaded = load_site(site)
    settings = loaded.file.privacy
    unmasked_because = at_site(loaded, connected=len(loaded.layout.nodes))
    print(f"Nothing is masked, as {unmasked_because}." if unmasked_because else "Sums are masked.")
    if settings.epsilon:
        tasks = "every task about people" if settings.tasks is None else ", ".join(settings.tasks)
        print(f"Runs of {tasks} must have an epsilon of at most {settings.epsilon:g}.")
    else:
        print("Differential privacy is used only when a run asks for it.")

    for node in loaded.layout.nodes:
        for task in task_names():
            ledger = read_ledger(MemoryOnDisk(loaded.store(node)), task)
            if not ledger.entries:
                continue
            budget = settings.budget or settings.epsilon_for(task)
            of_budget = f"of {budget:g}" if budget else "with no budget in the site file"
            print(
                f"{node}, {task}: epsilon {epsilon_of(ledger.spent()):.2f} {of_budget}, at delta {USUAL_DELTA:g}"
            )
            for entry in ledger.entries:
                alone = epsilon_of(max(entry.spent.values()))
                print(f"  {entry.started.astimezone():%Y-%m-%d %H:%M}  a run with epsilon {alone:.2f}")
