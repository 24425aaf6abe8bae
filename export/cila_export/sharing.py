"""A state's part in a federation. Its own prototypes stay apart from borrowed ones, so none counts twice."""

from copy import deepcopy
from dataclasses import dataclass, replace

from torch import Tensor

from cila.errors import InputError
from cila_export.model import MAX_CLASSES, Model
from cila_export.quantise import activation_peaks
from cila_train.encoder import SensorEncoder
from cila_train.examples import Examples
from cila_train.prototypes import Prototypes
from cila_train.sharing import Classes, Weights, numbers, paired

OTHER_NETWORK = "Its network is not the federation's; run the same Cila at every site."


@dataclass(frozen=True)
class GlobalModel:
    """What a state takes from the other sites. Its own windows cannot show how far their classes range."""

    weights: Weights
    classes: Classes | None
    peaks: Tensor  # As in `activation_peaks`.
    unknown_threshold: float


def trained(state: Model, start: Weights | None) -> tuple[Weights, float]:
    """`start` after a CILA increment on the replay buffer, or else the state's encoder; and its windows."""
    _remembered(state)
    learner = deepcopy(state.learner)
    assert learner.prototypes
    if start:
        learner.encoder = _encoder(state, start)
        learner.rehearse()
    return dict(learner.encoder.state_dict()), learner.prototypes.counts.sum().item()


def described(state: Model, weights: Weights) -> tuple[Classes, Tensor]:
    """The state's own classes in the space of `weights`, and their activations' peaks there."""
    encoder, views = _encoder(state, weights), _views(state).inputs
    return Classes.of(state.labels, _carried(state, encoder, views)), activation_peaks(encoder, views)


def related(state: Model, before: Weights, after: Weights) -> Classes:
    """What it takes to carry an absent site's classes from one encoder to the other."""
    views = _views(state)
    old, new = (_encoder(state, weights).features(views.inputs) for weights in (before, after))
    return Classes.of(state.labels, paired(old, new, views.classes, state.learner.encoder.pooled))


def borrow(state: Model, global_model: GlobalModel) -> None:
    """Move to the loan's encoder, with its classes in place of any earlier loan's, and build the snapshot."""
    learner, encoder = state.learner, _encoder(state, global_model.weights)
    own = Classes.of(state.labels, _carried(state, encoder, _views(state).inputs))
    features = {each.prototypes.means.shape[1] for each in (own, global_model.classes or own)}
    if len(features) > 1 or global_model.peaks.shape != state.peaks.shape:
        raise InputError(OTHER_NETWORK)
    labels = global_model.classes.after(own.labels) if global_model.classes else own.labels
    if len(labels) > MAX_CLASSES:
        raise InputError(f"The sites have more than {MAX_CLASSES} classes between them.")
    assert learner.replay
    kept = learner.replay.examples
    kept = replace(kept, classes=numbers(state.labels, labels)[kept.classes])
    learner.replay = replace(learner.replay, examples=kept)
    learner.encoder.load_state_dict(global_model.weights)
    learner.prototypes = own.numbered(labels)
    learner.remote = global_model.classes.numbered(labels) if global_model.classes else None
    state.labels = labels
    state.export(global_model.peaks, global_model.unknown_threshold)


def global_model_of(state: Model) -> GlobalModel | None:
    """What `state` has borrowed, as it stands now."""
    if (remote := state.learner.remote) is None:
        return None
    weights, unknown_threshold = (
        dict(state.learner.encoder.state_dict()),
        state.snapshot.metadata.unknown_threshold,
    )
    return GlobalModel(weights, Classes.of(state.labels, remote), state.peaks, unknown_threshold)


def remote_labels(state: Model) -> set[str]:
    """The classes that only other sites have taught."""
    own = state.learner.prototypes
    return set(state.labels) - set(Classes.of(state.labels, own).labels) if own else set()


def _encoder(state: Model, weights: Weights) -> SensorEncoder:
    encoder = deepcopy(state.learner.encoder)
    assert isinstance(encoder, SensorEncoder)
    try:
        encoder.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(OTHER_NETWORK) from error
    return encoder


def _remembered(state: Model) -> Examples:
    if not (replay := state.learner.replay) or not replay.examples:
        raise InputError("It keeps no replay windows, so it cannot move to the federation's encoder.")
    return replay.examples


def _views(state: Model) -> Examples:
    return state.learner.sample(_remembered(state)[:0], state.settings.carry_views)


def _carried(state: Model, encoder: SensorEncoder, views: Tensor) -> Prototypes:
    assert state.learner.prototypes
    return state.learner.prototypes.carried(state.learner.encoder.features(views), encoder.features(views))
