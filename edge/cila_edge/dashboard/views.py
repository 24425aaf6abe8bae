"""The routes that change nothing."""

from flask import Flask, Response, request
from msgspec import Struct
from prometheus_client.exposition import choose_encoder

from cila_edge.dashboard import devices, releases, signal
from cila_edge.dashboard.metrics import FleetCollector
from cila_edge.dashboard.web import Limit, Seconds, Selection, answer, body, query
from cila_edge.fleet import Fleet

_DRIFT_BUCKETS = 120


class Period(Struct):
    seconds: Seconds = 3600
    device: str = ""


class CostView(Struct):
    updates: Limit = 50


def route(app: Flask, fleet: Fleet) -> None:
    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/metrics")
    def metrics() -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(FleetCollector(fleet)), content_type=content_type)

    @app.get("/api/fleet")
    def overview() -> Response:
        return answer(devices.overview(fleet, query(devices.View)))

    @app.get("/api/releases")
    def history() -> Response:
        return answer(releases.history(fleet, request.args.get("chosen", "")))

    @app.get("/api/classes")
    def classes() -> Response:
        return answer(fleet.classes.all())

    @app.get("/api/costs")
    def costs() -> Response:
        return answer(sorted(fleet.costs(limit=query(CostView).updates), key=lambda row: (row.at, row.id)))

    @app.get("/api/drift")
    def drift() -> Response:
        period = query(Period)
        whole = fleet.drift_summary(period.seconds, _DRIFT_BUCKETS)
        own = fleet.drift_summary(period.seconds, _DRIFT_BUCKETS, period.device) if period.device else []
        return answer({"fleet": whole, "device": own})

    @app.post("/api/devices/<name>/signal")
    def device_signal(name: str) -> Response:
        return answer(signal.trace(fleet, name, body(Selection).segment))

    @app.get("/api/labels/<int:batch>/signal")
    def batch_signal(batch: int) -> Response:
        return answer(signal.stored_trace(fleet, batch))
