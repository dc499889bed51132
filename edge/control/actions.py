"""What a unit can be told to do, and how a command is signed."""

import base64
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AwareDatetime, Field

from ..errors import EdgesortError
from ..journal.lots import LOT_ID, MAX_NAME
from ..strict import Table

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

CONTEXT = b"edgesort command 1\n"  # signed with the text, so that nothing else that a key signs can pass for a command
MAX_COMMAND_BYTES = 16_384
MAX_LIFE_S = 3600
TRIAL_S = 30
CommandId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{8,64}$")]


class Pause(Table):
    do: Literal["pause"]


class Resume(Table):
    do: Literal["resume"]


class StartLot(Table):
    do: Literal["start-lot"]
    name: str = Field(min_length=1, max_length=MAX_NAME)


class EndLot(Table):
    do: Literal["end-lot"]
    lot: str | None = Field(default=None, pattern=LOT_ID)  # its id, so that no other lot is ended


class SetMinScore(Table):
    do: Literal["min-score"]
    min_score: float = Field(ge=0, le=1)


class Snapshot(Table):
    do: Literal["snapshot"]


class ChooseRecipe(Table):
    do: Literal["recipe"]
    name: str = Field(min_length=1, max_length=1000)


class SwitchPack(Table):
    """To a pack that the unit has, named as in `product.pack`."""

    do: Literal["switch-pack"]
    pack: str = Field(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")
    trial_s: float = Field(default=TRIAL_S, ge=0, le=86_400)


class RollOut(Table):
    do: Literal["roll-out"]
    url: str = Field(max_length=4096, pattern=r"^https?://[!-~]+$")
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    trial_s: float = Field(default=TRIAL_S, ge=0, le=86_400)


class RollBack(Table):
    do: Literal["roll-back"]


class Resend(Table):
    """Send the journal again from this item on."""

    do: Literal["resend"]
    journal: str = Field(max_length=64)
    seq: int = Field(ge=1, le=2**62)


Action = (
    Pause
    | Resume
    | StartLot
    | EndLot
    | SetMinScore
    | ChooseRecipe
    | Snapshot
    | SwitchPack
    | RollOut
    | RollBack
    | Resend
)


class Command(Table):
    id: CommandId
    site: str
    unit: str
    issued: AwareDatetime = Field(strict=False)
    expires: AwareDatetime = Field(strict=False)
    action: Action = Field(discriminator="do")


def sign(command: Command, key: "Ed25519PrivateKey") -> dict[str, str]:
    text = command.model_dump_json(exclude_none=True)
    return {"command": text, "signature": base64.b64encode(key.sign(CONTEXT + text.encode())).decode()}


def verify(text: str, signature: str, keys: list[str]) -> None:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    for key in keys:
        try:
            public = Ed25519PublicKey.from_public_bytes(base64.b64decode(key))
            return public.verify(base64.b64decode(signature, validate=True), CONTEXT + text.encode())
        except (InvalidSignature, ValueError):
            continue
    raise EdgesortError("it is not signed by any of this unit's mqtt.command_keys")
