from facedb.actions import sessions
from facedb.models import Case
from tests.routes.table import COORDINATORS, COORDINATORS_OF_A, LEAD, SIGNED_IN, STUDY_MEMBERS, Route
from tests.sessions.work import TRUTH, hand_in, queue, session_of, shifted

OWNER = {"annotator_a"}
WORKERS = COORDINATORS | {"annotator_a", "annotator_a2", "annotator_b"}


def study(w):
    return [w.study.pk]


def _session(w, **design):
    return session_of(w, [w.scan_a], [w.annotator_a, w.annotator_a2], **design)


def session(w):
    return [_session(w).pk]


def assignment(w):
    _session(w)
    return [queue(w.annotator_a)[0].pk]


def grading(w):
    _session(w, mode="rating", rating_scales=["symmetry"])
    return [queue(w.annotator_a)[0].pk]


def submitted(w):
    _session(w)
    return [hand_in(queue(w.annotator_a)[0]).pk]


def practised(w):
    _session(w, mode="qualification", reference=w.annotation(w.scan_a, "Expert", TRUTH).source)
    return [hand_in(queue(w.annotator_a)[0]).pk]


def closed(w):
    opened = _session(w)
    hand_in(queue(w.annotator_a)[0])
    sessions.close_session(opened, by=w.coordinator)
    return [opened.pk]


def alone(w):
    return [session_of(w, [w.scan_a], [w.annotator_a]).pk]


def agreed(w):
    (opened,) = session(w)
    for annotator in (w.annotator_a, w.annotator_a2):
        hand_in(queue(annotator)[0])
    return [opened]


def outdated(w):
    opened = session(w)
    definition = w.protocol.to_dict()
    definition["landmarks"][0]["definition"] = "A little higher"
    w.study.protocol_versions.create(name=w.protocol.name, version=2, definition=definition)
    return opened


def case(w):
    opened = _session(w)
    hand_in(queue(w.annotator_a)[0])
    hand_in(queue(w.annotator_a2)[0], shifted(prn=[0, 5, 0]))
    return [opened.cases.get().pk]


def design(w):
    chosen = {"protocol_version": w.protocol_version.pk, "centres": [w.a.pk], "annotators": [w.annotator_a.pk]}
    numbers = {"n_annotators": 1, "repeat_percent": 0, "repeat_gap_days": 0, "tolerance_mm": 3}
    return {"name": "Round two", "mode": "blind"} | chosen | numbers


def protocol(w):
    places = list(zip(w.protocol.names, w.protocol.template.tolist(), strict=True))[:3]
    landmarks = [{"name": name, "label": name, "definition": "There", "template_point": at} for name, at in places]
    return {"scan_kind": "mesh", "replaces": w.protocol_version.pk, "name": "own", "landmarks": landmarks}


def reassigning(w):
    return {"annotator": w.annotator_a.pk, "to": [w.annotator_a2.pk]}


def reopening(w):
    return {"assignment": str(w.annotator_a.assignments.get().pk), "reason": "A slip"}


ROUTES = {
    "annotate-queue": Route({"GET": WORKERS}, study),
    "annotate-template": Route({"GET": SIGNED_IN}),
    "annotate": Route({"GET": OWNER}, assignment),
    "grade": Route({"GET": OWNER, "POST": OWNER}, grading, lambda w: {"symmetry": 3}),
    "api-assignment-grade": Route({"POST": OWNER}, grading, lambda w: {"answers": {"symmetry": 3}}),
    "annotate-feedback": Route({"GET": OWNER}, practised),
    "annotate-results": Route({"GET": OWNER}, closed),
    "sessions": Route({"GET": COORDINATORS}, study),
    "session-new": Route({"GET": COORDINATORS, "POST": COORDINATORS}, study, design),
    "session": Route({"GET": COORDINATORS_OF_A}, session),
    **{
        f"{prefix}session-{verb}": Route({"POST": COORDINATORS_OF_A}, *given)
        for prefix in ("", "api-")
        for verb, *given in (
            ("close", session),
            ("redo", outdated),
            ("reassign", alone, reassigning),
            ("dispute", agreed, lambda w: {"landmarks": ["prn"]}),
        )
    },
    "session-progress": Route({"GET": COORDINATORS_OF_A}, session),
    "session-adjudicate": Route({"POST": COORDINATORS_OF_A}, lambda w: [Case.objects.get(pk=case(w)[0]).session_id]),
    "session-case": Route({"GET": COORDINATORS_OF_A}, case),
    "session-case-adjudicate": Route({"POST": COORDINATORS_OF_A}, case),
    "session-reopen": Route({"POST": COORDINATORS_OF_A}, submitted, lambda w: {"reason": "A slip"}),
    "protocols": Route({"GET": STUDY_MEMBERS}, study),
    "protocol-editor": Route({"GET": LEAD}, lambda w: [w.study.pk, "mesh"]),
    "api-protocol-save": Route({"POST": LEAD}, study, protocol),
    "api-assignment-list": Route({"GET": SIGNED_IN}),
    "api-assignment-detail": Route({"GET": OWNER}, assignment),
    "api-assignment-scan": Route({"GET": OWNER}, assignment),
    "api-assignment-draft": Route({"PUT": OWNER}, assignment, lambda w: {"version": 0, "draft": {"marks": {}}}),
    "api-assignment-submit": Route({"POST": OWNER}, assignment, lambda w: {"version": 0, "unusable_reason": "Blurred"}),
    "api-session-list": Route({"GET": SIGNED_IN, "POST": COORDINATORS_OF_A}, data=design),
    "api-session-detail": Route({"GET": COORDINATORS_OF_A}, session),
    "api-session-progress": Route({"GET": COORDINATORS_OF_A}, session),
    "api-case-list": Route({"GET": SIGNED_IN}),
    "api-case-detail": Route({"GET": COORDINATORS_OF_A}, case),
    "api-case-adjudicate": Route({"POST": COORDINATORS_OF_A}, case),
    "api-case-reopen": Route({"POST": COORDINATORS_OF_A}, case, reopening),
}
