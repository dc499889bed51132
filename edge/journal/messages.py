"""What goes over MQTT. The JSON Schemas in schemas/ are made from these types."""

from typing import Any, Literal

from pydantic_core import to_json
from typing_extensions import NotRequired, TypedDict

from .corrections import Correction
from .events import Alarm, BeltReading, Pick, Record, State, Stats
from .lots import Lot

SCHEMA = 1
ROOT = "edgesort"
STATUS_EVERY_S = 10  # a broker that restarts while a unit is dead has no will to send
Outcome = Literal["done", "working", "failed", "refused"]


class Message(TypedDict):
    schema: Literal[1]


class Journalled(Message):
    """Record i of the message is number `seq` + i of its kind in its journal."""

    journal: str
    seq: int


class ItemsMessage(Journalled):
    lot: NotRequired[str]
    items: list[Record]


class AlarmsMessage(Journalled):
    alarms: list[Alarm]


class CorrectionsMessage(Journalled):
    corrections: list[Correction]


class LotsMessage(Journalled):
    lots: list[Lot]


class About(TypedDict, total=False):
    """What a unit sorts with."""

    recipe: str
    pack: str
    pack_sha256: str
    shadow_pack: str  # on trial beside `pack`, which still decides
    backend: str
    min_score: float
    on_trial: bool


class StatusMessage(Message, About):
    time: str
    state: State | Literal["offline"]
    versions: dict[str, str]
    lot: str | None
    alarms: list[Alarm]
    replay: bool


class StatsMessage(Message, Stats):
    temperature_c: float | None
    backlog: int  # items that the broker has yet to take


class PickMessage(Message, Pick):
    pass


class BeltMessage(Message, BeltReading):
    replay: NotRequired[bool]


class CommandMessage(Message):
    command: str  # JSON text
    signature: str  # Ed25519, in base64


class ReplyMessage(Message):
    """`working` is followed by another reply. `refused` says nothing of any earlier copy of the command."""

    time: str
    id: str | None
    outcome: Outcome
    message: str
    lot: NotRequired[Lot]
    jpeg: NotRequired[str]  # base64


def topic(site: str, unit: str, kind: str) -> str:
    return f"{ROOT}/{site}/{unit}/{kind}"


def encoded(*parts: Any) -> bytes:
    """One message from the keys of all the parts."""
    return to_json({"schema": SCHEMA} | {key: part[key] for part in parts for key in part}, inf_nan_mode="null")
