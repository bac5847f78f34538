"""What the bridge and the nodes say to one another."""

import hashlib
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from mibes.core.records import MAX_TAG, Label, Span, Verdict, Window

Trouble = Literal["no-model", "bad-model", "disk", "refused"]
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{1,32}$")]
Text = Annotated[str, Field(min_length=1, max_length=64)]

MAX_BATCH = 500  # windows in a delivery
MAX_SET_ASIDE = 10


class ExportRequest(BaseModel):
    """For all that a node holds of one resident."""

    id: Id
    spans: list[Span]


class ExportPart(BaseModel):
    """It travels compressed."""

    id: Id
    number: int = Field(ge=0)
    is_last: bool = False
    tables: dict[str, list[dict[str, Any]]] = {}


class Delivery(BaseModel):
    """From the bridge. Storing one twice changes nothing, so it is repeated until the node gives a receipt."""

    model_config = ConfigDict(allow_inf_nan=False)

    # 3 has either of the last two fields, which an older node must not pass over.
    version: Literal[1, 2, 3] = 2
    id: Id
    windows: list[tuple[Window, bool]] = []  # with whether each is the node's own, or only context
    labels: list[Label] = []
    verdicts: list[Verdict] = []
    erasures: list[Span] = []
    export: ExportRequest | None = None


class Advisory(BaseModel):
    """A model's own alarm, about the wearer of a tag or about a patient."""

    kind: Text  # the task's name
    time_ms: int = Field(ge=0, lt=2**53)  # source time
    tag: Annotated[int, Field(ge=0, le=MAX_TAG)] | None = None
    patient: Text | None = None
    bed: Text | None = None
    quiet: bool = False  # it is only a note for staff to check
    reason: Text | None = None  # for a task that can alarm for more than one

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if self.tag is None and self.patient is None:
            raise ValueError("an advisory needs a tag or a patient")
        return self

    @property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:24]


MOST_RELAYED = 200


class RelayedAdverts(BaseModel):
    """From a node's own Bluetooth. Each advert is its sender, its strength, its bytes and its age in milliseconds."""

    model_config = ConfigDict(ser_json_bytes="hex", val_json_bytes="hex")

    anchor: Text
    total: int | None = None  # of all that the receiver has heard. With it, the message is a heartbeat too
    adverts: list[tuple[int, int, bytes, Annotated[int, Field(ge=0, lt=2**40)]]] = Field(
        max_length=MOST_RELAYED
    )
    receipt: str = Field("", max_length=60)  # to be sent back once any press among them is on disk


class Watching(BaseModel):
    """The heartbeat of a node's live scoring."""

    since: str = Field(max_length=64)  # changes whenever the node may have missed messages
    troubles: dict[Text, Trouble] = {}  # by task
    dropped: int = 0  # messages that were too large or came too fast, since `since`


class NodeHealth(BaseModel):
    """A node's heartbeat."""

    version: str = Field(max_length=64)
    time_ms: int
    cannot_store: bool = False
    set_aside: list[Annotated[str, Field(max_length=200)]] = Field([], max_length=MAX_SET_ASIDE)  # file names


class ServerRequest(BaseModel):
    """All that the console can ask of the server. It names no code and no settings."""

    verb: Literal["train", "rollback"]
    task: Text
    to: int | None = None  # the version to go back to
    by: str = Field(max_length=140)


class Version(BaseModel):
    number: int
    trained_ms: int
    metric: str
    score: float | None
    rule: float | None
    simulated: bool
    epsilon: float | None
    state: Literal["in use", "rolled back", ""]


class ServerStatus(BaseModel):
    """The server's heartbeat. Each mapping is by task."""

    versions: dict[str, list[Version]] = {}
    training: list[str] = []
    news: dict[str, str] = {}  # how the console's last request went
