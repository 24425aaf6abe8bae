"""The application: its guard, its routes, and how it refuses a request."""

import msgspec
from flask import Flask, Response
from werkzeug.exceptions import HTTPException

from cila.errors import CilaError
from cila_edge.dashboard import actions, views
from cila_edge.dashboard.guard import guard
from cila_edge.dashboard.web import answer
from cila_edge.fleet import Fleet


def create_app(fleet: Fleet, token: str) -> Flask:
    app = Flask(__name__)
    guard(app, token)
    views.route(app, fleet)
    actions.route(app, fleet)

    @app.errorhandler(CilaError)
    @app.errorhandler(msgspec.DecodeError)
    def refuse(error: Exception) -> Response:
        return answer({"error": str(error)}, 400)

    @app.errorhandler(HTTPException)
    def fail(error: HTTPException) -> Response:
        return answer({"error": error.description}, error.code)

    return app
