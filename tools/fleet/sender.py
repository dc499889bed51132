"""Sending signed commands, and waiting for their replies."""

import secrets
import time
from collections.abc import Callable
from datetime import datetime, timedelta, timezone

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge.clock import utc_text
from edge.control.actions import Action, Command, sign
from edge.journal.messages import ReplyMessage, encoded, topic
from edge.mqtt.endpoint import Endpoint

from .feed import Subscription
from .roster import GONE, Place, Roster, status_topics

LIFE_S = 60
FIRST_REPLY_S = 15


def signed(place: Place, action: Action, key: Ed25519PrivateKey) -> tuple[str, bytes]:
    """A new command's id, and its message."""
    now = datetime.now(timezone.utc)
    expires = now + timedelta(seconds=LIFE_S)
    command = Command(id=secrets.token_hex(8), site=place[0], unit=place[1], issued=now, expires=expires, action=action)
    return command.id, encoded(sign(command, key))


class Sender:
    def __init__(
        self, endpoint: Endpoint, key: Ed25519PrivateKey, units: list[str], tell: Callable[[Place, ReplyMessage], None]
    ) -> None:
        """`units` are patterns for all that will be sent to. `tell` is given every reply."""
        self._key, self._tell = key, tell
        self._feed = Subscription(endpoint, [(topic("+", "+", "reply"), 1), *status_topics(units)])
        self.roster = Roster(self._feed)

    def close(self) -> None:
        self._feed.close()

    def send(self, places: list[Place], action: Action, wait_s: float) -> dict[Place, ReplyMessage]:
        """Each unit's last reply. One that is away, or does not finish in time, gets a failure made up here."""
        replies: dict[Place, ReplyMessage] = {}
        waiting: dict[tuple[Place, str], float] = {}  # with the time at which to give up
        began_s = time.monotonic()

        def note(place: Place, reply: ReplyMessage) -> None:
            replies[place] = reply
            self._tell(place, reply)

        for place in places:
            if (state := self.roster.units[place].state if place in self.roster.units else "offline") in GONE:
                note(place, _failure(f"not sent, since the unit is {state}"))
                continue
            command_id, payload = signed(place, action, self._key)
            self._feed.link.publish(topic(*place, "command"), payload, qos=1)
            waiting[place, command_id] = began_s + min(wait_s, FIRST_REPLY_S)
        while waiting:
            messages = self._feed.take(0.2)
            self.roster.hear(messages)
            for heard in messages:
                if heard.kind != "reply" or not (reply := heard.parsed()):
                    continue
                # A refusal after work has begun is of a second copy of the command.
                repeat = reply["outcome"] == "refused" and heard.place in replies
                if (key := (heard.place, reply["id"])) in waiting and not repeat:
                    note(heard.place, reply)
                    waiting[key] = began_s + wait_s
                    if reply["outcome"] != "working":
                        del waiting[key]
            for key in [key for key, until_s in waiting.items() if time.monotonic() > until_s]:
                del waiting[key]
                note(key[0], _failure("no final reply in time, so the outcome is unknown; see `edgesort fleet units`"))
        return replies


def _failure(message: str) -> ReplyMessage:
    return ReplyMessage(schema=1, time=utc_text(time.time()), id=None, outcome="failed", message=message)
