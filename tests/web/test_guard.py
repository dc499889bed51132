import http.client
import stat
from contextlib import closing

import pytest

from benchmarks.mosquitto import HOST
from edge.errors import EdgesortError
from edge.web import guard
from tests.web.rig import beans

SHARED = {"host": "0.0.0.0", "port": 0}


def test_other_sites_get_nothing(open_station):
    unit = open_station()
    for headers in (
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": f"http://{HOST}:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": f"rebound.example:{unit.port}", "Origin": f"http://rebound.example:{unit.port}"},
        {"Host": "127.0.0.1.rebound.example"},
    ):
        unit.ask("POST", "/api/lots/start", '{"name": "a"}', headers).refused(403)
        unit.get("/api/history.csv", headers).refused(403)
    assert unit.state["lot"] is None
    for host in ("localhost:9000", "[::1]:9000"):  # as through an SSH tunnel
        assert unit.get("/api/state", {"Host": host, "Origin": f"http://{host}"}).status == 200
    assert "frame-ancestors 'none'" in unit.get("/").headers["content-security-policy"]
    assert unit.get("/api/lots/end").status == 405


def test_off_loopback_everything_but_the_shell_and_health_needs_the_token(open_station, capsys, monkeypatch):
    unit = open_station(web=SHARED)
    token = unit.server.token
    for path in ("/api/about", "/api/state", "/api/history", "/api/invitation", "/api/lots.csv", "/metrics"):
        for wrong in ({}, {"Authorization": "Bearer é"}, {"Cookie": f"edgesort-{unit.port}={token[:-1]}"}):
            unit.get(path, wrong).refused(401)
        assert unit.get(path, {"Authorization": f"Bearer {token}", "Host": "stall.local"}).status == 200
    unit.grade("beans", beans("red")).refused(401)
    assert [unit.get(path).status for path in ("/", "/static/main.js", "/healthz")] == [200] * 3
    assert [unit.get(path).status for path in ("/static/../api/state", "/static/../guard.py")] == [404] * 2
    cookie = unit.get("/api/about", {"Authorization": f"Bearer {token}"}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert stat.S_IMODE((unit.home / "token").stat().st_mode) == 0o600

    monkeypatch.delenv("JOURNAL_STREAM", raising=False)
    unit.server.announce()
    said = capsys.readouterr().out
    assert "█" in said and f":{unit.port}/#token={token}" in said
    monkeypatch.setenv("JOURNAL_STREAM", "8:1")
    unit.server.announce()
    assert token not in capsys.readouterr().out

    unit.close()
    unit = open_station(web=SHARED)
    assert unit.server.token == token
    unit.close()
    (unit.home / "token").write_text("\n")
    with pytest.raises(EdgesortError, match="delete the file"):
        open_station(web=SHARED)


def test_an_upload_past_the_limit_is_refused_before_it_ends(open_station, monkeypatch):
    unit, form = open_station(), {"Content-Type": "multipart/form-data; boundary=x"}
    assert "limit" in unit.ask("POST", "/api/grade", None, form | {"Content-Length": "64000001"}).refused(413)
    unit.post("/api/lots/start", name="a" * 5000).refused(413)
    monkeypatch.setattr(guard, "MAX_UPLOAD_BYTES", 1000)
    with closing(http.client.HTTPConnection(HOST, unit.port, timeout=60)) as link:
        chunk = b'--x\r\nContent-Disposition: form-data; name="photo"; filename="a"\r\n\r\n' + bytes(2000)
        link.request(
            "POST", "/api/grade", b"%x\r\n%s\r\n" % (len(chunk), chunk), form | {"Transfer-Encoding": "chunked"}
        )
        assert link.getresponse().status == 413


def test_only_the_historys_pictures_are_served(open_station):
    unit = open_station()
    entry = unit.grade("beans", beans("red")).json
    for path in (f"{entry['id']}/json", f"{entry['id']}/other.jpg", "..%2Ftoken/jpg", "%00/jpg"):
        unit.get(f"/api/history/{path}").refused(404)
