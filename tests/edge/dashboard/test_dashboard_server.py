"""The dashboard's server, as an HTTP client sees it."""

import json
import logging
import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cila.errors import CilaError, StateError
from cila.messages import Fetch, Label, new_id, thinned
from cila_edge import dashboard
from cila_edge.dashboard.app import create_app
from cila_edge.dashboard.signal import trace
from rig import Rig


def ask(link, path, method="GET", body=None, **headers):
    """A header that is None is left out."""
    url = urlsplit(link)
    headers = {"Authorization": f"Bearer {url.fragment.removeprefix('token=')}"} | headers
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request(method, path, body, {name: value for name, value in headers.items() if value})
        response = connection.getresponse()
        response.text = response.read().decode()
    return response


def test_every_route_but_the_page_needs_the_token(station, link):
    rules = [
        rule
        for rule in create_app(station.fleet, "").url_map.iter_rules()
        if rule.endpoint not in ("page", "static")
    ]
    assert len(rules) > 5
    for rule in rules:
        path = rule.rule.replace("<name>", "wrist").replace("<int:batch>", "1").replace("<int:group>", "1")
        (method,) = rule.methods - {"HEAD", "OPTIONS"}
        for token in None, "Bearer ", "Bearer wrong", "Bearer é":
            assert ask(link, path, method, Authorization=token).status == 401
    assert station.store.models.next_request() is None


def test_other_sites_are_refused_even_with_the_token(station, link):
    assert ask(link, "/api/fleet", Host="elsewhere.invalid").status == 400
    assert ask(link, "/", Host="elsewhere.invalid").status == 400
    for origin in "http://elsewhere.invalid", "http://127.0.0.1:1", "null":
        assert ask(link, "/api/train", "POST", Origin=origin).status == 403
    assert station.store.models.next_request() is None


def test_a_tunnel_may_use_another_port(station, link):
    assert ask(link, "/api/train", "POST", Host="localhost:9", Origin="http://localhost:9").status == 200
    assert station.store.models.next_request().trigger == "operator"


def test_the_page_allows_nothing_from_outside_and_sets_no_cookie(link):
    page = ask(link, "/", Authorization=None)
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "unsafe" not in page.headers["Content-Security-Policy"]
    assert "Set-Cookie" not in ask(link, "/api/fleet").headers


def test_it_listens_on_loopback_alone(link):
    sockets = psutil.Process().net_connections()
    assert {it.laddr.ip for it in sockets if it.laddr.port == urlsplit(link).port} == {"127.0.0.1"}


def test_the_link_is_private_and_outlives_a_restart(station, caplog):
    with pytest.raises(StateError, match="no dashboard yet"):
        dashboard.link(station.folder)
    caplog.set_level(logging.DEBUG)
    with dashboard.serving(station.fleet):
        assert ask(link := dashboard.link(station.folder), "/api/fleet").status == 200
    with dashboard.serving(station.fleet):
        assert dashboard.link(station.folder) == link
    token_file = station.folder / "dashboard.token"
    assert token_file.stat().st_mode & 0o077 == 0
    assert caplog.text and token_file.read_text() not in caplog.text

    token_file.write_text("")
    with dashboard.serving(station.fleet):
        assert ask(link, "/api/fleet").status == 401
        assert ask(link, "/api/fleet", Authorization="Bearer ").status == 401
        assert ask(dashboard.link(station.folder), "/api/fleet").status == 200


def test_a_taken_port_is_left_unless_it_was_asked_for(station):
    with dashboard.serving(station.fleet):
        port = urlsplit(dashboard.link(station.folder)).port
    with socket.create_server(("127.0.0.1", port)):
        with dashboard.serving(station.fleet):
            assert ask(dashboard.link(station.folder), "/api/fleet").status == 200
        with pytest.raises(CilaError, match=f"port {port}"), dashboard.serving(station.fleet, port):
            pass


def test_bad_requests_get_a_reason_and_change_nothing(station, link):
    station.device("wrist")
    station.run()
    labels, backwards = "/api/devices/wrist/labels", '{"epoch": 1, "start_s": 9, "stop_s": 2}'
    for method, path, body, reason in [
        ("POST", labels, b"\xff{", "JSON"),
        ("POST", labels, '{"segment": 5}', "label"),
        ("POST", labels, '{"segment": -5, "label": "walk"}', "segment"),
        ("POST", labels, '{"segment": 5, "label": "Unknown"}', "choose another label"),
        ("POST", labels, f'{{"segment": {backwards}, "label": "walk"}}', "end after it starts"),
        ("POST", "/api/devices/ankle/signal", '{"segment": 5}', "No device"),
        ("DELETE", f"/api/labels/{10**30}", None, "no batch"),
        ("POST", "/api/rollback", '{"model": 1}', "no earlier model"),
        ("POST", "/api/overrule", '{"model": 1}', "quarantine"),
        ("POST", "/api/labels/1/accept", None, "no batch"),
        ("GET", f"/api/labels/{10**30}/signal", None, "no batch"),
        ("POST", "/api/queue/7/labels", '{"label": "walk"}', "not in the labelling queue"),
        ("DELETE", f"/api/queue/{10**30}", None, "not in the labelling queue"),
        ("POST", "/api/devices/wrist/settling", '{"seconds": -1}', "30 days"),
        ("POST", "/api/devices/wrist/normal", '{"segment": 5}', "older"),
        ("POST", "/api/classes/merge", '{"label": "a", "to": "b"}', "no class"),
        ("POST", "/api/classes/rename", '{"label": "a"}', "to"),
        ("GET", f"/api/costs?updates={10**30}", None, "updates"),
        ("GET", "/api/drift?seconds=nan", None, "seconds"),
        ("GET", "/api/fleet?limit=0", None, "limit"),
    ]:
        response = ask(link, path, method, body)
        assert (response.status, reason in json.loads(response.text)["error"]) == (400, True), response.text
    assert ask(link, labels, "POST", "x" * 5000).status == 413
    assert not station.fleet.batches() and not station.store.commands.pending()


def test_what_is_drawn_is_all_that_a_label_would_cover(tmp_path):
    class Direct(Rig):
        def outline(self, device, span, timeout_s):
            if (done := self.device.apply(Fetch(new_id(), span, outline=True))).error:
                raise CilaError(done.error)
            return done.outline

    with Direct(tmp_path) as rig:
        for windows in [3] + [1] * 70:  # More gestures than are fetched, and the longest comes first.
            rig.play("walk", windows)
        drawn = trace(rig, "wrist", rig.device.recent)
        assert 10 < len(drawn["pieces"]) < 70
        assert rig.device.apply(Label(new_id(), drawn["span"], "walk")).windows == len(drawn["pieces"])


@given(
    arrays(np.float32, st.tuples(st.integers(1, 200), st.just(2)), elements=st.integers(-99, 99)),
    st.integers(1, 9),
)
def test_thinning_keeps_every_extreme(samples, step):
    thin = thinned(samples, step)
    assert len(thin) <= len(samples) / step + 2
    assert (thin.min(0) == samples.min(0)).all() and (thin.max(0) == samples.max(0)).all()
