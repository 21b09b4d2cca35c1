"""Grade an annotator's practice."""

import numpy as np

from facedb import audit
from facedb.access import sessions as access
from facedb.models import User
from facedb.models.sessions import AnnotationSession, Qualification
from facedb.queries.sessions_agreement import Practice

MAX_SKIPPED_SHARE = 0.1  # of a qualification's points, or marking the hard ones as hidden would be a way to pass


def grade(session: AnnotationSession, annotator: User) -> None:
    """Once, when they have done every case that is still theirs to do."""
    own = access.own_assignments(annotator).filter(case__session=session)
    if not own or own.filter(submitted_at=None).exists() or session.qualifications.filter(annotator=annotator).exists():
        return
    cases = [Practice.of(assignment) for assignment in own]
    errors_mm = np.concatenate([case.error_mm[np.isfinite(case.error_mm)] for case in cases])
    n_skipped = sum(case.n_skipped for case in cases)
    mean_mm = float(errors_mm.mean()) if len(errors_mm) else None
    is_complete = n_skipped <= MAX_SKIPPED_SHARE * (n_skipped + len(errors_mm))
    result = Qualification.objects.create(
        session=session,
        annotator=annotator,
        mean_error_mm=mean_mm,
        n_points=len(errors_mm),
        n_skipped=n_skipped,
        passed=mean_mm is not None and mean_mm <= session.tolerance_mm and is_complete,
    )
    audit.record("qualification.passed" if result.passed else "qualification.failed", result, by=None)
