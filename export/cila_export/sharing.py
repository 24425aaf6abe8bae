"""A state's part in a federation. Its own prototypes stay apart from remote ones, so none counts twice."""

from copy import deepcopy
from dataclasses import dataclass, replace

from torch import Tensor

from cila.errors import InputError
from cila.kinds import TAKE_KINDS
from cila_export.calibrate import Ranges
from cila_export.quantise import features_and_peaks
from cila_export.state import MAX_CLASSES, State
from cila_train.examples import Examples
from cila_train.learner import Learner
from cila_train.replay import Replay
from cila_train.sharing import Classes, Weights, anchors, numbers, paired

TAKES_LEARNING_RATE = 0.02  # About three times a lone learner's, since averaging shrinks each site's update.
OTHER_NETWORK = "Its network is not the federation's; run the same Cila at every site."


@dataclass(frozen=True)
class GlobalModel:
    """What a state takes from the other sites. Its own windows cannot show how far their classes range."""

    weights: Weights
    classes: Classes | None
    ranges: Ranges


def trained(state: State, start: Weights | None) -> tuple[Weights, float]:
    """`start` after training on the replay buffer, or else the state's encoder; and its windows."""
    learner, replayed = _with_weights(state, start), _replay(state).examples
    assert learner.prototypes
    if start and state.signal.kind in TAKE_KINDS:
        # Updates add up only if all sites draw a class to the same place. The other sites keep their own
        # classes in shape, so distillation would only hold this one back.
        learner.settings = replace(learner.settings, learning_rate=TAKES_LEARNING_RATE)
        targets = anchors(state.labels, learner.encoder.projected)
        learner.train(replayed, teacher=None, length=learner.settings.rounds[0], anchors=targets)
    elif start:
        learner.train(replayed, teacher=deepcopy(learner.encoder))
    return dict(learner.encoder.state_dict()), learner.prototypes.counts.sum().item()


def described(state: State, weights: Weights) -> tuple[Classes, Tensor]:
    """The state's own classes in the space of `weights`, and their activations' peaks there."""
    learner = _with_weights(state, weights)
    return _carried(state, learner), features_and_peaks(learner.encoder, _views(state).inputs)[1]


def related(state: State, before: Weights, after: Weights) -> Classes:
    """What it takes to carry an absent site's classes from one encoder to the other."""
    views = _views(state)
    old, new = (_with_weights(state, weights).encoder.features(views.inputs) for weights in (before, after))
    return Classes.of(state.labels, paired(old, new, views.classes, state.learner.encoder.pooled))


def adopted(state: State, model: GlobalModel) -> State:
    """`state` with the global model's encoder, and with its classes in place of any earlier remote ones."""
    learner, replay = _with_weights(state, model.weights), _replay(state)
    own = _carried(state, learner)
    features = {each.prototypes.means.shape[1] for each in (own, model.classes or own)}
    if len(features) > 1 or model.ranges.peaks.shape != state.export.ranges.peaks.shape:
        raise InputError(OTHER_NETWORK)
    labels = model.classes.after(own.labels) if model.classes else own.labels
    if len(labels) > MAX_CLASSES:
        raise InputError(f"The sites have more than {MAX_CLASSES} classes between them.")
    kept = replace(replay.examples, classes=numbers(state.labels, labels)[replay.examples.classes])
    learner.replay = replace(replay, examples=kept)
    learner.prototypes = own.numbered(labels)
    learner.remote = model.classes.numbered(labels) if model.classes else None
    return replace(state, learner=learner, labels=labels).with_snapshot(kept[:0], model.ranges)


def global_model_of(state: State) -> GlobalModel | None:
    """What `state` has from the other sites, as it stands now."""
    if (remote := state.learner.remote) is None:
        return None
    weights = dict(state.learner.encoder.state_dict())
    return GlobalModel(weights, Classes.of(state.labels, remote), state.export.ranges)


def remote_labels(state: State) -> set[str]:
    """The classes that only other sites have taught."""
    own = state.learner.prototypes
    return set(state.labels) - set(Classes.of(state.labels, own).labels) if own else set()


def _with_weights(state: State, weights: Weights | None) -> Learner:
    learner = state.learner.copy()
    try:
        learner.encoder.load_state_dict(weights or learner.encoder.state_dict())
    except RuntimeError as error:
        raise InputError(OTHER_NETWORK) from error
    return learner


def _replay(state: State) -> Replay:
    if not (replay := state.learner.replay) or not replay.examples:
        raise InputError("It keeps no replay windows, so it cannot move to the federation's encoder.")
    return replay


def _views(state: State) -> Examples:
    return state.learner.copy().sample(_replay(state).examples[:0], state.learner.settings.carry_views)


def _carried(state: State, learner: Learner) -> Classes:
    """The state's own classes in the space of another `learner`."""
    learner.carry_prototypes(state.learner.encoder, _replay(state).examples[:0])
    assert learner.prototypes
    return Classes.of(state.labels, learner.prototypes)
