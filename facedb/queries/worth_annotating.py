"""The scans whose annotation would help a model most."""

from dataclasses import dataclass

import numpy as np
from django.db.models import Exists, OuterRef, Subquery

from analytics.cohort import plural
from analytics.lazy import pd
from facedb import access
from facedb.access.sessions import blind_scans, workable_scans
from facedb.models import Annotation, Case, ProtocolVersion, Quality, Scan, User, Verdict
from facedb.queries.lineage import training_subjects
from facedb.queries.model_versions import active_model
from facedb.queries.training_data import REFERENCES

MAX_SUGGESTIONS = 100
# A scan's uncertainty counts as a multiple of the median one's, and no outlier counts for more than a failure.
DOUBTED, FAILED = 2.0, 3.0
# Another scan of someone already annotated teaches this share of what their first did.
SAME_SUBJECT = 0.25
GROUP = ["visit__subject__centre", "visit__subject__diagnosis"]


@dataclass(frozen=True)
class Suggestion:
    scan: Scan
    score: float
    reasons: list[str]


def worth_annotating(user: User, version: ProtocolVersion, n: int = 20) -> list[Suggestion]:
    """Choose among the user's scans that may be trained on, and that nobody has annotated or been asked to.

    Each is the one on which the model in use is least sure, discounted by how many subjects of its centre and
    diagnosis are annotated or already chosen. A model can be sure and wrong on a kind of face that it has never seen.
    """
    on_track = {"scan": OuterRef("pk"), "protocol_version__track": version.track}
    own = Verdict.objects.filter(scan=OuterRef("pk"), model_version=active_model(version)).order_by("-created_at")
    asked = Case.objects.filter(
        scan=OuterRef("pk"), session__protocol_version__track=version.track, session__closed_at=None
    )
    scans = (
        workable_scans()
        .filter(visit__subject__centre__in=access.managed_centres(user).filter(study=version.study_id))
        .filter(kind=version.scan_kind, visit__subject__in=training_subjects())
        .exclude(pk__in=blind_scans(user))
        .annotate(
            is_taken=Exists(Annotation.objects.filter(**on_track, source__kind__in=REFERENCES)) | Exists(asked),
            uncertainty=Subquery(own.values("uncertainty")[:1]),
            doubt=Subquery(own.values("doubt")[:1]),
        )
    )
    columns = ["pk", "visit__subject", *GROUP, "quality", "is_taken", "uncertainty", "doubt"]
    rows = pd.DataFrame(list(scans.order_by("pk").values_list(*columns)), columns=columns)
    if rows.empty:
        return []
    uncertainty, is_taken = rows["uncertainty"].astype(float), rows["is_taken"].to_numpy(dtype=bool)
    relative = (uncertainty / uncertainty.median()).fillna(1).to_numpy() if uncertainty.any() else np.ones(len(rows))
    is_doubted, is_manual = rows["doubt"].astype(float) >= 1, rows["quality"] == Quality.MANUAL.value
    need = np.select([is_manual, is_doubted], [FAILED, np.maximum(relative, DOUBTED)], relative).clip(max=FAILED)
    # A failure may be no face at all, so it waits for its review.
    need[is_taken | (rows["quality"] == Quality.FAILED.value)] = 0

    subject, group = pd.factorize(rows["visit__subject"])[0], rows.groupby(GROUP, sort=False).ngroup().to_numpy()
    n_scans = np.bincount(subject, is_taken)
    first = np.unique(subject, return_index=True)[1]
    n_annotated = np.bincount(group[first], n_scans > 0).astype(int)
    n_alike, chosen = n_annotated.copy(), {}
    for _ in range(min(n, MAX_SUGGESTIONS, int(np.count_nonzero(need)))):
        scores = need * SAME_SUBJECT ** n_scans[subject].clip(max=20) / np.sqrt(1 + n_alike[group])
        best = int(scores.argmax())
        chosen[best], need[best] = float(scores[best]), 0
        n_alike[group[best]] += n_scans[subject[best]] == 0
        n_scans[subject[best]] += 1

    found = Scan.objects.select_related("visit__subject__centre").in_bulk(rows["pk"][list(chosen)].tolist())
    suggestions = []
    for row, score in chosen.items():
        scan, reasons = found[rows["pk"][row]], []
        if is_manual[row]:
            reasons.append("It is marked to be landmarked by hand.")
        elif is_doubted[row]:
            reasons.append("The model doubts its points.")
        elif relative[row] >= 1.15:
            reasons.append(f"The model's radii are {relative[row]:.1f} times the usual.")
        diagnosis = f"diagnosis {scan.visit.subject.diagnosis}" if scan.visit.subject.diagnosis else "no diagnosis"
        alike = plural(int(n_annotated[group[row]]), "subject")
        reasons.append(f"Its centre has {alike} with {diagnosis} annotated or under way.")
        suggestions.append(Suggestion(scan, score, reasons))
    return suggestions
