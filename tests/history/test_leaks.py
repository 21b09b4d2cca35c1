"""What a single record may give away: a face as a file, and the skeletal class of a tracing."""

from facedb.actions import transfers
from facedb.models import Consent
from facedb.queries.transfers import Pairing
from landmarking.cephalometry.superimposition import Superimposition
from tests.cephalometry.pairs import stored_pair
from tests.routes import world
from tests.sessions.work import also_annotator, session_of


def test_an_original_or_a_dense_fit_needs_the_permission_and_consent_to_sharing(cast, client_of):
    client, scan = client_of(cast.coordinator), world.fill(cast).scan_a

    def answers():
        urls = [f"{root}/scans/{scan.pk}/{file}/" for root in ("", "/api/v1") for file in ("original", "dense-fit")]
        return {client.get(url).status_code for url in urls}

    Consent.objects.create(subject=cast.subject_a, purpose="sharing", granted=True)
    assert answers() == {403}
    assert client.get(f"/scans/{scan.pk}/preview/").status_code == 200
    cast.release_face(cast.subject_a)
    assert answers() == {200}
    Consent.objects.create(subject=cast.subject_a, purpose="sharing", granted=False)
    assert answers() == {403}
    assert cast.study.audit_events.filter(verb__startswith="download.").count() == 4


def test_whoever_traces_a_radiograph_blind_is_not_told_its_skeletal_class(cast, client_of):
    me, subject = also_annotator(cast, cast.coordinator), cast.subject("S1")
    pair = stored_pair(cast, subject)
    transfers.record(Pairing(me, pair.photograph), Superimposition(pair.truth.matrix, "hand", {}, 0, [], []))
    visit = cast.annotation(cast.scan(subject)).scan.visit
    level, client = visit.covariates["anb_class"], client_of(me)
    edit = f"/subjects/{subject.pk}/visits/{visit.pk}/"

    def showing():
        return [
            f"<dd>{level}</dd>" in client.get(f"/subjects/{subject.pk}/").text,
            f'value="{level}"' in client.get(edit).text,
            "anb_class" in client.get("/api/v1/visits/").text,
            f",{level}," in client.get(f"/api/v1/studies/{cast.study.pk}/measurements/").getvalue().decode(),
        ]

    assert showing() == [True] * 4
    session_of(cast, [pair.radiograph], [me])
    assert showing() == [False] * 4
    client.post(edit, {"label": "renamed"})
    visit.refresh_from_db()
    assert (visit.label, visit.covariates) == ("renamed", {"anb_class": level})
