"""The tables of a settings file that concern MQTT."""

from typing import Annotated

from pydantic import Field

from ..strict import Table

TopicName = Annotated[str, Field(pattern=r"^[^/+#$\x00-\x1f]{1,64}$")]


class Mqtt(Table):
    host: str = Field(min_length=1)
    port: int = Field(default=1883, ge=1, le=65535)


class UnitSettings(Table):
    """What a line and a field unit have in common."""

    site: TopicName = "default"
    unit: TopicName
    mqtt: Mqtt | None = None
