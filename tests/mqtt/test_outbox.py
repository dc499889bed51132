"""The outbox under any order of writes, sends, acknowledgements, lost connections and crashes."""

import json
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from edge.journal.store import LogRow, Store, Waiting

KINDS = ("items", "alarms")


class Outbox(RuleBasedStateMachine):
    """Each record holds its own number, so a subscriber's numbering can be checked against the truth."""

    def __init__(self):
        super().__init__()
        self.path = Path(tempfile.mkdtemp()) / "journal.db"
        self.store, self.in_flight = Store(self.path, 10**9), []
        self.written, self.heard = dict.fromkeys(KINDS, 0), dict.fromkeys(KINDS, 0)

    @rule(
        kind=st.sampled_from(KINDS),
        count=st.integers(1, 40),
        lot=st.sampled_from([None, "a"]),
        size=st.sampled_from([0, 2000]),
    )
    def write(self, kind, count, lot, size):
        records = [{"number": self.written[kind] + 1 + i, "lot": lot, "padding": "x" * size} for i in range(count)]
        entry = LogRow(kind, lot, count, json.dumps(records)[1:-1].encode())
        self.store.write([entry], [], Waiting(False, {}), outgoing=True, lost=0, vouched=())
        self.written[kind] += count

    @rule()
    def send(self):
        if batch := self.store.next_batch():
            self.in_flight.append(batch)

    @precondition(lambda self: self.in_flight)
    @rule()
    def deliver(self):
        batch = self.in_flight.pop(0)
        message = json.loads(batch.payload)
        assert message["seq"] <= self.heard[batch.kind] + 1
        for seq, record in enumerate(message[batch.kind], message["seq"]):
            assert (record["number"], record["lot"]) == (seq, message.get("lot"))
        self.heard[batch.kind] = max(self.heard[batch.kind], seq)
        self.store.acknowledge(batch)

    @rule()
    def lose_the_connection(self):
        self.in_flight = []
        self.store.rewind()

    @rule()
    def crash(self):
        self.store.close()
        self.store, self.in_flight = Store(self.path, 10**9), []

    @invariant()
    def the_backlog_covers_what_is_unheard(self):
        assert self.store.backlog() >= self.written["items"] - self.heard["items"]

    def teardown(self):
        self.send()
        while self.in_flight:
            self.deliver()
            self.send()
        assert (self.heard, self.store.backlog()) == (self.written, 0)
        self.store.close()
        shutil.rmtree(self.path.parent)


TestOutbox = Outbox.TestCase
TestOutbox.settings = settings(derandomize=True, max_examples=40, deadline=None, database=None)
