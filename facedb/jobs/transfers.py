"""Transfer every tracing that is owed to its photograph. A doubtful fit is left to a person."""

from dataclasses import replace

import numpy as np

from facedb.actions import transfers
from facedb.errors import Refused
from facedb.jobs.runner import Attempt
from facedb.queries.transfers import Pairing, paired_photographs
from landmarking.cephalometry.superimposition import Superimposition


def handle(attempt: Attempt) -> None:
    job, by = attempt.job, attempt.job.created_by
    assert by is not None
    owed = paired_photographs(by, job.study).filter(is_fresh=False, visit__subject__centre__in=job.centres.all())
    keys = [str(pk) for pk in owed.order_by("created_at", "pk").values_list("pk", flat=True)]
    n_transferred, doubts = 0, {}
    for key, is_safe in attempt.each(keys, n_total=max(len(keys), job.n_total)):
        if (photograph := owed.filter(pk=key).first()) is None:
            continue
        try:
            if not is_safe:
                raise Refused("Superimposing it stopped the worker twice.")
            pairing, fit = _fitted(Pairing(by, photograph, left_out=job.parameters["left_out"]))
            with attempt.commit():
                # Someone may have done it by hand meanwhile.
                if owed.filter(pk=key).exists():
                    transfers.record(pairing, fit)
                    n_transferred += 1
        except Refused as refusal:
            doubts[key] = str(refusal)
    message = f"{n_transferred} transferred" + f", {len(doubts)} left to check by hand" * bool(doubts)
    with attempt.finish(f"{message}.", {"n_transferred": n_transferred, "doubts": doubts}):
        pass


def _fitted(pairing: Pairing) -> tuple[Pairing, Superimposition]:
    """A corrected tracing or scale changes neither image, so an earlier fit, which a person may have made, stands."""
    if (earlier := pairing.standing) and earlier.tracing.scan_id == pairing.tracing.scan_id:
        pairing = replace(pairing, left_out=earlier.left_out)
        return pairing, pairing.pair.judge(np.array(earlier.matrix), earlier.method)  # type: ignore[arg-type]
    if (fit := pairing.pair.superimpose()).doubt:
        raise Refused(fit.doubt)
    return pairing, fit
