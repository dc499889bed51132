"""From the broker into a database. A message is acknowledged only once it is stored."""

import hashlib
import logging
import threading

from edge.control.answer import printable
from edge.journal.messages import topic
from edge.mqtt.endpoint import Endpoint
from edge.mqtt.link import SESSION_S

from .database import Database, Delivery, Unavailable, Unstorable
from .feed import Subscription

log = logging.getLogger(__name__)

KINDS = ("items", "alarms", "corrections", "lots")
BATCH_MESSAGES = 50
RETRY_S = 2


class Collector:
    def __init__(self, endpoint: Endpoint, database: Database, name: str, group: str | None = None) -> None:
        """The broker keeps messages for a collector of this `name`. Those of one `group` share them."""
        self.new = self.repeated = 0
        self.stopping = threading.Event()
        self._database = database
        self._has_collected = bool(database.query("SELECT 1 FROM items LIMIT 1"))
        session = hashlib.sha256(repr((database.name, name, group)).encode()).hexdigest()[:15]
        share = f"$share/{group}/" if group else ""
        self._feed = Subscription(
            endpoint, [(share + topic("+", "+", kind), 1) for kind in KINDS], session=f"edgesort{session}"
        )

    def run(self) -> None:
        """Until `stopping` is set."""
        problem = client = None
        try:
            while not self.stopping.is_set():
                messages = self._feed.take(0.2, BATCH_MESSAGES)
                if self._store([(heard.place, heard.kind, body) for heard in messages if (body := heard.parsed())]):
                    for heard in messages:
                        heard.client.ack(heard.message.mid, heard.message.qos)
                if problem != (problem := self._feed.link.problem):
                    log.warning("%s", problem or "connected again")
                if client is not (client := self._feed.link.client) and client:
                    self._warn_of_a_short_memory()
        finally:
            self._feed.close()

    def _warn_of_a_short_memory(self) -> None:
        """AWS IoT, for one, keeps a session for an hour unless the account's limit is raised."""
        link, remedy = self._feed.link, "`edgesort fleet gaps --resend` fetches what is missing"
        if link.kept_s < SESSION_S:
            log.warning("the broker holds messages for only %g min of an outage; %s", link.kept_s / 60, remedy)
        if self._has_collected and not link.resumed:
            log.warning("the broker held nothing for this collector while it was away; %s", remedy)
        self._has_collected = True

    def _store(self, deliveries: list[Delivery]) -> bool:
        """Returns False if it was stopped first."""
        while deliveries:
            try:
                new = self._database.add(deliveries)
            except Unstorable as error:
                if deliveries[1:]:
                    return all(self._store([each]) for each in deliveries)
                log.warning("%s", printable(f"skipped a message from {'/'.join(deliveries[0][0])}: {error}"))
                break
            except Unavailable as error:
                log.warning("%s; trying again", error)
                if self.stopping.wait(RETRY_S):
                    return False
            else:
                self.new += new
                self.repeated += sum(len(message.get("items", ())) for *_, message in deliveries) - new
                break
        return True
