"""Which parts of a model's data an audit sets against each other. The web process asks too, so it stays light."""

from ml.contract import InputError
from ml.linking.parameters import TrainLinkerParameters
from ml.linking.splitting import CONTROL, LEARNED
from ml.synthesis.private.guarantee import epsilon_in
from ml.traces.provenance import Provenance


def members_and_control(provenance: Provenance | None) -> tuple[list[str], list[str]]:
    """The parts of each. A model of trajectories tests on its own people, and the others on strangers."""
    if provenance is None:
        raise InputError(
            "This data set was not generated here, so nothing says whom its model learnt from.", "synthetic"
        )
    if epsilon_in(provenance.label) and not provenance.frame:
        raise InputError(
            "Another model added to this private data, so its guarantee is gone, and no control was kept from both. "
            "Audit and share the data set that it was made from.",
            "synthetic",
        )
    members, control = (["train"], ["test"]) if provenance.zones else (list(LEARNED), [CONTROL])
    if not (provenance.frame.control_share if provenance.frame else provenance.parts["part"].isin(control).any()):
        raise InputError(
            "The model held nobody out, so there is no control to judge the attacks by. Train it again with a "
            f"{TrainLinkerParameters.mention('control_share')} such as 0.2, and generate from that.",
            "synthetic",
        )
    return members, control
