"""The routes that change something. Each does so through `Fleet`, as the commands do."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from flask import Flask, Response
from msgspec import Struct

from cila.errors import InputError
from cila.messages import Natural
from cila_edge.dashboard.web import Selection, answer, body
from cila_edge.fleet import Fleet
from cila_edge.store.batches import Batch

_PATIENCE_S = 10


class Naming(Struct):
    label: str


class NamedSelection(Selection):
    label: str


class Renaming(Naming):
    to: str


class Settling(Struct):
    seconds: float


class Choice(Struct):
    model: Natural


@dataclass(frozen=True)
class Outcome:
    """What devices made of the commands of one action."""

    windows: int
    unanswered: int  # These commands wait for their devices.
    errors: list[str]


def route(app: Flask, fleet: Fleet) -> None:
    _route_devices(app, fleet)
    _route_queue(app, fleet)
    _route_classes(app, fleet)
    _route_models(app, fleet)


def _route_devices(app: Flask, fleet: Fleet) -> None:
    @app.post("/api/devices/<name>/labels")
    def label(name: str) -> Response:
        asked = body(NamedSelection)
        return _labelled(fleet, [fleet.label(name, asked.label, asked.segment)])

    @app.post("/api/devices/<name>/normal")
    def mark_normal(name: str) -> Response:
        return answer(_outcome(fleet, [fleet.normal.mark(name, body(Selection).segment)]))

    @app.post("/api/devices/<name>/settling")
    def settle(name: str) -> Response:
        return answer(_outcome(fleet, [fleet.normal.settle(name, body(Settling).seconds)]))

    @app.delete("/api/devices/<name>/normal")
    def forget_normal(name: str) -> Response:
        return answer(_outcome(fleet, [fleet.normal.forget(name)]))

    @app.post("/api/devices/<name>/drift/accept")
    def accept_drift(name: str) -> Response:
        fleet.normal.accept_drift(name)
        return answer({})


def _route_queue(app: Flask, fleet: Fleet) -> None:
    @app.post("/api/queue/<int:group>/labels")
    def label_group(group: int) -> Response:
        return _labelled(fleet, fleet.queue.label(group, body(Naming).label))

    @app.post("/api/queue/<int:group>/normal")
    def mark_group_normal(group: int) -> Response:
        return answer(_outcome(fleet, [command for _, command in fleet.queue.mark_normal(group)]))

    @app.delete("/api/queue/<int:group>")
    def dismiss(group: int) -> Response:
        fleet.queue.dismiss(group)
        return answer({})


def _route_classes(app: Flask, fleet: Fleet) -> None:
    """A class's name is in the body, since it may hold a slash or be two dots."""

    @app.post("/api/classes/rename")
    def rename() -> Response:
        asked = body(Renaming)
        return answer(fleet.classes.rename(asked.label, asked.to))

    @app.post("/api/classes/merge")
    def merge() -> Response:
        asked = body(Renaming)
        return answer(fleet.classes.merge(asked.label, asked.to))

    @app.post("/api/classes/remove")
    def remove() -> Response:
        return answer(fleet.classes.remove(body(Naming).label))


def _route_models(app: Flask, fleet: Fleet) -> None:
    @app.delete("/api/labels/<int:batch>")
    def withdraw(batch: int) -> Response:
        return answer({"rebuilds": fleet.withdraw(batch)})

    @app.post("/api/labels/<int:batch>/accept")
    def accept(batch: int) -> Response:
        fleet.accept(batch)
        return answer({})

    @app.post("/api/train")
    def train() -> Response:
        fleet.train()
        return answer({})

    @app.post("/api/rollback")
    def rollback() -> Response:
        fleet.rollback(body(Choice).model)
        return answer({})

    @app.post("/api/overrule")
    def overrule() -> Response:
        fleet.overrule(body(Choice).model)
        return answer({})


def _labelled(fleet: Fleet, batches: Sequence[Batch]) -> Response:
    """With the label as the fleet spells it."""
    outcome = _outcome(fleet, [batch.command for batch in batches])
    return answer(vars(outcome) | {"label": batches[0].label})


def _outcome(fleet: Fleet, commands: Sequence[int]) -> Outcome:
    """Waits for the devices' answers. It is an error only if every command was refused."""
    deadline_s = time.monotonic() + _PATIENCE_S
    answers = [fleet.wait(command, deadline_s - time.monotonic()) for command in commands]
    errors = [done.error for done in answers if done and done.error]
    if len(errors) == len(commands):
        raise InputError(errors[0])
    return Outcome(sum(done.windows for done in answers if done), answers.count(None), errors)
