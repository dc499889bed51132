"""JSON Schemas, made from the types that the code itself uses."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from edge.control.actions import Command
from edge.journal import messages

TYPES: dict[str, Any] = {
    "status": messages.StatusMessage,
    "items": messages.ItemsMessage,
    "stats": messages.StatsMessage,
    "alarms": messages.AlarmsMessage,
    "corrections": messages.CorrectionsMessage,
    "lots": messages.LotsMessage,
    "picks": messages.PickMessage,
    "belt": messages.BeltMessage,
    "command": messages.CommandMessage,
    "command-text": Command,
    "reply": messages.ReplyMessage,
}


@cache
def adapter(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(TYPES[kind])


def json_schema(kind: str) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **adapter(kind).json_schema()}
