"""The ClientApp. It reads its own store, and answers with counts and sums only, under its own site's rules."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from flwr.app import (
    Array,
    ArrayRecord,
    ConfigRecord,
    Context,
    Error,
    Message,
    MessageType,
    MetricRecord,
    RecordDict,
)
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.common.constant import ErrorCode

from client_app import answers, private_answers
from client_app.few_people import without
from client_app.handover import Handover
from client_app.home import Home, home_on_disk, homes_in_process, store_path
from client_app.request import Answer, Note, Request
from client_app.work import Holding, Work, holding
from mibes.core.errors import MibesError, Rejected
from mibes.learning import own_code
from mibes.learning.lookup import get_task, plan_from_dict
from mibes.learning.messages import flower_keys as keys
from mibes.learning.messages.packing import check_ranges
from mibes.learning.plan import Plan
from mibes.learning.privacy.small_groups import TRAINING, small_parts
from mibes.learning.task import OwnColumns, Sums, Task
from mibes.privacy.masks import Crowd
from mibes.zone_store.guest import as_guest

log = logging.getLogger(__name__)

TABLES = "tables"  # the site's folder for a task that reads the user's own files

Source = Callable[[Context, Plan[Any]], Holding]


def from_store(context: Context, plan: Plan[Any]) -> Holding:
    task = get_task(plan.task)
    path = store_path(context)
    if isinstance(task, OwnColumns):
        own = (
            path.absolute().parents[2] / TABLES / f"{path.stem}{ending}"
            for ending in (".csv", ".csv.gz", ".tsv")
        )
        try:
            return holding(task.load_files([file for file in own if file.exists()][:1], plan.settings), plan)
        except MibesError as error:
            raise Rejected(keys.BAD_FILE, str(error).rstrip(".")) from None
    with as_guest(path) as store:
        return holding(task.load(store), plan)


def keep_errors_here(message: Message, context: Context, call_next: ClientAppCallable) -> Message:
    """Flower would send the server an exception's text, which may quote a record."""
    try:
        return call_next(message, context)
    except Rejected as refusal:
        log.error("This node does not answer: %s.", refusal)
        return Message(_note({keys.REFUSAL: refusal.reason}), reply_to=message)
    except Exception:
        log.exception("The ClientApp failed")
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, "see this node's log"), reply_to=message)


def make_app(source: Source, home_of: Callable[[Context], Home] | None = None) -> ClientApp:
    home_of = home_of or homes_in_process()

    def reply(question: str, message: Message, context: Context) -> Message:
        def work_for(plan: Plan[Any]) -> Work:
            return Work(plan, source(context, plan))

        config = _config(message)
        plan = plan_from_dict(json.loads(config[keys.PLAN]))
        home = home_of(context)
        handover = Handover(home, plan.task) if config.get(keys.MASKED) else None
        _enforce(home, plan, is_masked=handover is not None)

        request = Request(message.content, work_for(plan), work_for, home)
        answer = (private_answers if plan.settings.epsilon else answers).answer(question, request)
        _check(answer.sums)
        if handover:
            answer = replace(answer, sums={}, note=answer.note | handover.keep(answer))
        else:
            answer = _fit_to_be_seen(answer, request.work.task)
        return Message(_content(answer), reply_to=message)

    def hand_over(message: Message, context: Context) -> Message:
        config = _config(message)
        crowd = Crowd.model_validate_json(config[keys.CROWD])
        words = Handover(home_of(context), config[keys.TASK]).hand_over(crowd)
        return Message(RecordDict({keys.SUMS: ArrayRecord({keys.WORDS: Array(words)})}), reply_to=message)

    def unseal(message: Message, context: Context) -> Message:
        handover = Handover(home_of(context), _config(message)[keys.TASK])
        return Message(_note(handover.unseal()), reply_to=message)

    app = ClientApp(mods=[keep_errors_here])
    for query in (keys.SCHEMA, keys.DESCRIBE, keys.START, keys.CALIBRATE):
        app.query(query)(partial(reply, query))
    app.train()(partial(reply, MessageType.TRAIN))
    app.evaluate()(partial(reply, MessageType.EVALUATE))
    app.query(keys.PING)(lambda message, context: Message(RecordDict(), reply_to=message))
    app.query(keys.HAND_OVER)(hand_over)
    app.query(keys.UNSEAL)(unseal)
    return app


def _enforce(home: Home, plan: Plan[Any], *, is_masked: bool) -> None:
    if home.needs_masks and not is_masked:
        raise Rejected(keys.NEEDS_MASKS, "the server asked for sums without masks")
    network = plan.settings.network
    if own_code.is_own(network) and home.only_code and not own_code.is_in(home.only_code, network):
        raise Rejected(keys.OWN_CODE, f"{network} is not in {home.only_code}")
    own_groups = home.privacy.group_column
    if (
        own_groups
        and plan.settings.model_dump().get("group_column", own_groups).casefold() != own_groups.casefold()
    ):
        raise Rejected(keys.OTHER_GROUPS, f"the server did not ask for group_column = {own_groups}")
    most_epsilon = home.privacy.epsilon_for(plan.task) if get_task(plan.task).is_about_people else None
    if most_epsilon and not 0 < (plan.settings.epsilon or 0) <= most_epsilon:
        raise Rejected(keys.NEEDS_NOISE, f"the server asked for less noise than epsilon = {most_epsilon:g}")


def _check(sums: Sums) -> None:
    """Under masks, the server could not tell whose values had spoilt the total."""
    if not all(np.isfinite(values).all() for values in sums.values()):
        raise Rejected(keys.NOT_A_NUMBER, "its sums hold NaN or infinite values")
    check_ranges(sums)


def _fit_to_be_seen(answer: Answer, task: Task[Any, Any]) -> Answer:
    """Without masks, this node is a crowd by itself."""
    small = small_parts([answer.people])
    answer = replace(answer, sums=without(small, answer.sums, task))
    if TRAINING in small and not task.trains_on_few:
        return replace(answer, examples=0, note={keys.SHORTAGE: keys.FEW_PEOPLE})
    return answer


def _config(message: Message) -> Mapping[str, Any]:
    return message.content.config_records[keys.CONFIG]


def _note(note: Note) -> RecordDict:
    return RecordDict({keys.NOTE: ConfigRecord({**note})})


def _content(answer: Answer) -> RecordDict:
    """Flower sends each record by itself, so empty ones are left out."""
    content = _note(answer.note) if answer.note else RecordDict()
    counts = {keys.EXAMPLES: answer.examples, keys.SEVERE: answer.severe}
    content[keys.COUNTS] = MetricRecord({**counts, **answer.people})
    if answer.sums:
        content[keys.SUMS] = ArrayRecord({name: Array(values) for name, values in answer.sums.items()})
    return content


app = make_app(from_store, home_on_disk)
