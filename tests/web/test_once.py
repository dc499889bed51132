"""A request that is sent again, and causes that a page can translate."""

import json
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

from benchmarks.mosquitto import HOST
from benchmarks.page import form_data
from edge.errors import Cause, EdgesortError, cause_fields
from tests.web.rig import beans, encoded


def test_an_upload_counts_once_however_it_is_repeated(open_station):
    unit = open_station()
    body, headers = form_data({"product": "beans", "photo": encoded(beans("red"))})

    def send(key):
        return unit.ask("POST", "/api/grade", body, headers | {"idempotency-key": key}).json["id"]

    with socket.create_connection((HOST, unit.port)) as stuck, ThreadPoolExecutor(4) as pool:
        head = f"POST /api/grade HTTP/1.1\r\nhost: {HOST}\r\nidempotency-key: a\r\ncontent-length: {len(body)}\r\n"
        stuck.sendall(f"{head}content-type: {next(iter(headers.values()))}\r\n\r\n".encode() + body[:100])
        ids = list(pool.map(send, "aaaab"))
        stuck.sendall(body[100:])
        assert stuck.recv(100).startswith(b"HTTP/1.1 200")
    assert len(set(ids[:4])) == 1
    assert {entry["id"] for entry in unit.history} == {ids[0], ids[4]} and len(unit.history) == 2


def test_a_refusal_is_not_remembered_and_a_success_is(open_station):
    unit = open_station()

    def start(name):
        return unit.ask("POST", "/api/lots/start", json.dumps({"name": name}), {"idempotency-key": "a"})

    start("\n").refused(400)
    assert start("one").json == start("one").json
    assert len(unit.get("/api/lots").json) == 1


def test_a_cause_keeps_its_code_through_an_error_and_a_pipe():
    cause = pickle.loads(pickle.dumps(str(EdgesortError(Cause("slow", "it runs at 4 mm/s", measured=4)))))
    assert (cause, cause_fields(cause)) == ("it runs at 4 mm/s", {"cause_code": "slow", "values": {"measured": 4}})
    assert cause_fields("plain") == {}


def test_a_file_that_is_no_picture_is_refused_with_a_code(open_station):
    reply = open_station().grade("beans", b"words")
    assert (reply.status, json.loads(reply.body)["cause_code"]) == (400, "not_a_picture")
