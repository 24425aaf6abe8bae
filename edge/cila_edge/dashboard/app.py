"""The routes. What the page changes, it changes through `Fleet`, as the commands do."""

from typing import Annotated, TypeVar

import msgspec
from flask import Flask, Response, request
from msgspec import Meta, Struct
from prometheus_client.exposition import choose_encoder
from werkzeug.exceptions import HTTPException

from cila.errors import CilaError, InputError
from cila.messages import Natural, Span
from cila_edge.dashboard import devices, releases, signal
from cila_edge.dashboard.guard import guard
from cila_edge.dashboard.metrics import FleetCollector
from cila_edge.fleet import Fleet

Kind = TypeVar("Kind")
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
_DRIFT_BUCKETS = 120


class SignalRequest(Struct):
    segment: Span | Seconds  # A number means the last so many seconds.


class LabelRequest(SignalRequest):
    label: str


class Choice(Struct):
    model: Natural


class Period(Struct):
    seconds: Seconds = 3600
    device: str = ""


def create_app(fleet: Fleet, token: str) -> Flask:
    app = Flask(__name__)
    guard(app, token)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/metrics")
    def metrics() -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(FleetCollector(fleet)), content_type=content_type)

    @app.get("/api/fleet")
    def overview() -> Response:
        return _json(devices.overview(fleet, _query(devices.View)))

    @app.get("/api/releases")
    def history() -> Response:
        return _json(releases.history(fleet, request.args.get("chosen", "")))

    @app.get("/api/drift")
    def drift() -> Response:
        period = _query(Period)
        whole = fleet.drift_summary(period.seconds, _DRIFT_BUCKETS)
        own = fleet.drift_summary(period.seconds, _DRIFT_BUCKETS, period.device) if period.device else []
        return _json({"fleet": whole, "device": own})

    @app.post("/api/devices/<name>/signal")
    def fetch(name: str) -> Response:
        return _json(signal.trace(fleet, name, _body(SignalRequest).segment))

    @app.post("/api/devices/<name>/labels")
    def label(name: str) -> Response:
        asked = _body(LabelRequest)
        batch = fleet.label(name, asked.label, asked.segment)
        if (done := fleet.wait(batch.command)) and done.error:
            raise InputError(done.error)
        return _json({"label": batch.label, "windows": done.windows if done else None})

    @app.delete("/api/labels/<int:batch>")
    def undo(batch: int) -> Response:
        return _json({"rebuilds": fleet.withdraw(batch)})

    @app.post("/api/train")
    def train() -> Response:
        fleet.train()
        return _json({})

    @app.post("/api/rollback")
    def rollback() -> Response:
        fleet.rollback(_body(Choice).model)
        return _json({})

    @app.post("/api/overrule")
    def overrule() -> Response:
        fleet.overrule(_body(Choice).model)
        return _json({})

    @app.errorhandler(CilaError)
    @app.errorhandler(msgspec.DecodeError)
    def refuse(error: Exception) -> Response:
        return _json({"error": str(error)}, 400)

    @app.errorhandler(HTTPException)
    def fail(error: HTTPException) -> Response:
        return _json({"error": error.description}, error.code)

    return app


def _query(kind: type[Kind]) -> Kind:
    return msgspec.convert(request.args.to_dict(), kind, strict=False)


def _body(kind: type[Kind]) -> Kind:
    return msgspec.json.decode(request.get_data(as_text=True), type=kind)


def _json(value: object, status: int | None = 200) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")
