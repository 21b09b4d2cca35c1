from functools import partial

from facedb.models import Annotation
from tests.sessions.work import TRUTH, draft_of, scans, shifted


def test_a_session_runs_from_opening_to_adjudication_by_api_alone(cast, client_of):
    scans(cast)
    people = (cast.annotator_a, cast.annotator_a2)
    coordinator = client_of(cast.coordinator)
    post = partial(coordinator.post, content_type="application/json")
    design = {
        "name": "Baseline",
        "protocol_version": cast.protocol_version.pk,
        "annotators": [user.pk for user in people],
    }
    assert post("/api/v1/sessions/", design | {"repeat_share": 2}).status_code == 400
    session = post("/api/v1/sessions/", design).json()
    assert (session["mode"], session["repeat_share"], session["repeat_gap_days"]) == ("blind", 0.2, 14)

    def work(client, draft):
        url = f"/api/v1/assignments/{client.get('/api/v1/assignments/').json()['results'][0]['id']}/"
        send = {"version": client.get(url).json()["version"], "draft": draft}
        version = client.put(url + "draft/", send, content_type="application/json").json()
        answer = client.post(url + "submit/", version, content_type="application/json")
        if answer.status_code == 422:
            overrule = [warning["code"] for warning in answer.json()["warnings"]]
            answer = client.post(url + "submit/", version | {"overrule": overrule}, content_type="application/json")
        assert answer.json() == {"next": None}

    for user, points in zip(people, (TRUTH, shifted(gn=[0, -30, 0])), strict=True):
        work(client_of(user), draft_of(cast.protocol.names, points))
    (case,) = coordinator.get(f"/api/v1/cases/?session={session['id']}&state=disputed").json()["results"]
    assert case["disputed"] == ["gn"]
    assert post(f"/api/v1/cases/{case['id']}/adjudicate/").status_code == 200
    work(coordinator, draft_of(["gn"], TRUTH[-1:]))

    progress = coordinator.get(f"/api/v1/sessions/{session['id']}/progress/").json()
    assert (progress["cases"]["adjudicated"], progress["all"]["n_waiting"]) == (1, 2)
    assert post(f"/api/v1/sessions/{session['id']}/close/").json()["closed_at"]
    assert Annotation.objects.filter(superseded_by=None).count() == 3
