"""The ClientApp. It reads its own store, and answers with counts and sums only."""

import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode

from client_app import answers
from client_app.answers import Request
from client_app.memory import Memory, MemoryInContext, MemoryOnDisk, store_path
from client_app.work import Holding, Work, holding
from mibes.learning import flower_keys as keys
from mibes.learning.lookup import get_task, plan_from_dict
from mibes.learning.plan import Plan
from mibes.learning.task import Sums
from mibes.zone_store.guest import as_guest

log = logging.getLogger(__name__)

Source = Callable[[Context, Plan[Any]], Holding]


def from_store(context: Context, plan: Plan[Any]) -> Holding:
    with as_guest(store_path(context)) as store:
        return holding(get_task(plan.task).load(store), plan)


def keep_errors_here(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Flower would send the server an exception's text, which may quote a record."""
    try:
        return call_next(message, context)
    except Exception:
        log.exception("The ClientApp failed")
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "see this node's log"), reply_to=message)


def make_app(source: Source, memory: type[Memory] = MemoryInContext) -> ClientApp:
    def reply(answer: Callable[[Request], Sums], message: Message, context: Context) -> Message:
        def work_for(plan: Plan[Any]) -> Work:
            return Work(plan, source(context, plan))

        plan = plan_from_dict(json.loads(str(message.content.config_records[keys.CONFIG][keys.PLAN])))
        request = Request(message.content, work_for(plan), work_for, memory(context))
        return Message(_content(request, answer(request)), reply_to=message)

    app = ClientApp(mods=[keep_errors_here])
    app.query(keys.DESCRIBE)(partial(reply, answers.describe))
    app.query(keys.START)(partial(reply, answers.start))
    app.train()(partial(reply, answers.train))
    app.query(keys.CALIBRATE)(partial(reply, answers.calibrate))
    app.evaluate()(partial(reply, answers.evaluate))
    return app


def _content(request: Request, sums: Sums) -> RecordDict:
    if not all(np.isfinite(values).all() for values in sums.values()):
        log.error("This node's answer holds NaN or infinite values, so it is not sent.")
        return RecordDict({keys.NOTE: ConfigRecord({keys.REFUSAL: keys.NOT_A_NUMBER})})
    work = request.work
    note = request.note | ({keys.SHORTAGE: work.shortage} if work.shortage else {})
    return RecordDict(
        {
            keys.COUNTS: MetricRecord(
                {keys.EXAMPLES: len(work.training), keys.SEVERE: int(work.training.severe.sum())}
            ),
            keys.SUMS: ArrayRecord({name: Array(values) for name, values in sums.items()}),
            keys.NOTE: ConfigRecord({**note}),
        }
    )


app = make_app(from_store, MemoryOnDisk)
