"""Stop a task whose app is not approved, before Flower has unpacked or imported any of it."""

import sys
from contextlib import suppress

from flwr.app import Context, Error, Message
from flwr.cli.config_utils import get_fab_metadata
from flwr.common.constant import ErrorCode
from flwr.supercore.fab import Fab
from flwr.supercore.run import Run
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime import run_clientapp as runtime

from mibes.core.errors import MibesError
from mibes.core.files import write_atomically
from mibes_cli.flower.approvals import Approvals, hash_of


def admit_only(approvals: Approvals) -> None:
    """In this process, and in every task that it forks."""
    pull_task_input = runtime.pull_task_input

    def checked(client: RuntimeHttpClient) -> tuple[Message, Context, Run, Fab]:
        message, context, run, fab = pull_task_input(client)
        if _is_admitted(approvals, run, fab):
            return message, context, run, fab
        with suppress(OSError):
            write_atomically(approvals.last_refused, fab.content)
        print(
            f"Refused to run an app that is not approved. It is kept as {approvals.last_refused}. If you trust it, "
            f"run: mibes approve {hash_of(fab.content)} --site {approvals.kit}",
            file=sys.stderr,
        )
        refusal = Message(Error(ErrorCode.INVALID_FAB, "the app is not approved"), reply_to=message)
        runtime.push_message(client, refusal, context)
        raise SystemExit

    runtime.pull_task_input = checked


def _is_admitted(approvals: Approvals, run: Run, fab: Fab) -> bool:
    try:
        is_approved = approvals.allow(fab.content)
    except (OSError, MibesError) as error:
        print(f"The approvals cannot be read: {error}", file=sys.stderr)
        return False
    # Flower finds the code to import by the name and hash that the server gives, so those must be this app's too.
    claimed = fab.hash_str, (run.fab_id, run.fab_version)
    return is_approved and claimed == (hash_of(fab.content), get_fab_metadata(fab.content))
