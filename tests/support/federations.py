"""A real coordinator and real gateways' stores, joined by function calls in place of Flower."""

import shutil

from msgspec.structs import replace

import motions
from cila.signal import Segment
from cila_bench.federation.gateways import Gateway
from cila_bench.federation.scores import score
from cila_edge import settings
from cila_edge.federation.coordinator import Coordinator
from cila_edge.federation.ledger import Ledger
from cila_edge.federation.messages import Reply, decode, encode
from cila_edge.federation.packing import pack, unpack
from cila_edge.federation.site import join
from cila_edge.fleet import Fleet
from cila_edge.learning.round import adopt
from cila_edge.store import Store
from cila_export.state import State
from cila_train.settings import Settings

SETTINGS = settings.Settings(rollout=settings.Rollout(canaries=0))
QUICK = {"steps": 4, "replay_windows": 60, "prototype_views": 60, "carry_views": 300}


def first_state(folder, labels, seed=0, signal=motions.SIGNAL, **changes):
    state = State.new(signal, Settings(seed=seed, **QUICK | changes))
    state, _ = state.learned(
        [Segment(motions.segment(label.lower(), 10, seed).samples, label) for label in labels]
    )
    state.save(folder)
    return folder


class Federation:
    """`meddle[site]` may change each of that site's replies, or return None to lose it."""

    def __init__(self, folder, like=None):
        if like:
            shutil.copytree(like.folder, folder)
        self.folder, self.meddle, self.sent = folder, {}, []
        self.ledger = Ledger(folder / "coordinator", create=True)
        self.gateways = {name: Gateway(folder / name, SETTINGS) for name in self.ledger.status().sites}
        self.coordinator = Coordinator(self.ledger, self._exchange)

    def add(self, name, labels, **options):
        self.ledger.enrol(name, file := self.folder / f"{name}.site")
        join(self.folder / name, file)
        self.gateways[name] = Gateway(self.folder / name, SETTINGS)
        if labels:
            with Store(self.folder / name) as store:
                adopt(
                    store, first_state(self.folder / f"{name}-state", labels, len(self.gateways), **options)
                )

    def teach(self, name, label, seed=7):
        self.gateways[name].teach(motions.SIGNAL, [motions.segment(label, 10, seed)])

    def step(self):
        version = self.coordinator.step()
        for gateway in self.gateways.values():
            gateway.work()
        return version

    def fleet(self, name):
        return Fleet(self.folder / name)

    def state(self, name):
        with Store(self.folder / name) as store:
            return State.load(store.models.running().state)

    def labels(self, name):
        return {label.lower() for label in self.gateways[name].snapshot().metadata.labels}

    def recognises(self, name, *labels):
        snapshot = self.gateways[name].snapshot()
        spellings = {label.lower(): label for label in snapshot.metadata.labels}
        unseen = [motions.segment(label, 10, 99) for label in labels]
        unseen = [Segment(it.samples, spellings.get(it.label)) for it in unseen]
        if any(it.label is None for it in unseen):
            return False
        found = score(snapshot, unseen, snapshot.metadata.labels)
        return found.nearest > 90 and found.unknown < 20

    def trouble(self, name):
        return self.ledger.status().sites[name].trouble

    def _exchange(self, requests):
        replies = {}
        for name, request in requests.items():
            self.sent.append(answer := self.gateways[name].answer(request))
            if reply := self.meddle.get(name, lambda it: it)(decode(answer, Reply)):
                replies[name] = reply if isinstance(reply, bytes) else encode(reply)
        return replies


def spoiled(kind, change):
    """Meddling that passes each tensor of a `kind` of reply through `change(name, tensor)`."""

    def each(data):
        return pack({name: change(name, tensor) for name, tensor in unpack(data).items()})

    def meddle(reply):
        if not isinstance(reply, kind):
            return reply
        if hasattr(reply, "encoder"):
            return replace(reply, encoder=each(reply.encoder))
        return replace(reply, classes=replace(reply.classes, tensors=each(reply.classes.tensors)))

    return meddle
