"""Sets and clips in a study: from upload to page, corrections, the dashboard, and who sees what."""

import csv
import io
from datetime import date

import numpy as np
import pytest
from django.core.files.base import ContentFile
from django.urls import reverse
from scipy import stats

from analytics.analyses import analyses
from facedb import access
from facedb.actions import clips, subjects
from facedb.actions.analyses import request_run
from facedb.actions.scans import review, set_scale
from facedb.actions.sessions_planning import Selection, open_session
from facedb.errors import Refused
from facedb.models import Membership, Scan, Subject, Visit
from facedb.queries.analyses import Question
from facedb.queries.clips import tracked_clip
from facedb.queries.palsy import PalsyReport
from facedb.queries.visits import in_order_of_time
from tests.palsy import planted
from tests.sessions.work import also_annotator, session_of


@pytest.fixture
def model(cast, monkeypatch):
    engine = planted.ByNumber([planted.in_pixels(points) for points in planted.eight(0.25).values()])
    planted.frontal_study(cast)
    monkeypatch.setattr("facedb.jobs.models._loaded", lambda version: engine)
    return engine


def visits(client, subject):
    return client.get(reverse("api-subject-palsy", args=[subject.pk])).json()["visits"]


def rows(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode())))


def correct(client, scan, **marks):
    task = client.post(reverse("api-correction-list"), {"scan": scan.pk}, content_type="application/json").json()
    for name, change in marks.items():
        task["draft"]["marks"][name.removeprefix("p")] |= change
    body = {"version": task["version"], "draft": task["draft"]}
    saved = client.put(reverse("api-correction-draft", args=[task["id"]]), body, content_type="application/json")
    return client.post(reverse("api-correction-submit", args=[task["id"]]), saved.json(), "application/json")


def test_a_set_goes_from_upload_to_scores_and_says_what_it_lacks(cast, model, client_of, run_jobs):
    client = client_of(cast.coordinator_a)
    files = {key: ContentFile(planted.jpeg(n), name="IMG.JPG") for n, key in enumerate(planted.eight())}
    files["eee"] = ContentFile(b"cut short", name="eee.jpg")
    given = {
        "centre": cast.a.pk,
        "subject": "007",
        "affected_side": "left",
        "consent": "analysis",
        "date": "2024-03-04",
    }

    sent = client.post(reverse("palsy-add", args=[cast.study.pk]), given | files)
    run_jobs()

    page, subject = client.get(sent.url).content.decode(), Subject.objects.get(pseudonym="007")
    assert "the left side has <strong>25%</strong>" in page and "assumed: an iris of 11.77 mm" in page
    assert "eee/eee.jpg</strong> was not added" in page and "The set lacks “eee”" in page
    assert subject.visits.get().date == date(2024, 3, 4)
    as_statistician = client_of(cast.statistician).get(sent.url).content.decode()
    assert "25%" in as_statistician and not any(word in as_statistician for word in ("face.jpg", "Mar 2024", "eee.jpg"))
    again = {"affected_side": "right", "rest": ContentFile(planted.jpeg(0), name="a.jpg")}
    assert b"is recorded as left" in client.post(reverse("palsy-add", args=[cast.study.pk]), given | again).content


def test_correcting_a_point_or_the_scale_updates_the_measures(cast, client_of):
    subject, client = cast.subject(affected_side="left"), client_of(cast.coordinator)
    scans = planted.photo_set(cast, subject, planted.eight(0.25))
    better = planted.in_pixels(planted.face(smile=(8, 6)))[54].tolist()

    def smile():
        [visit] = visits(client, subject)
        found = next(row for row in visit["scores"] if row["score"] == "large_smile")
        return pytest.approx((found["right"], found["left"]), abs=0.01), found["scale"]

    assert smile() == ((8, 2), "assumed")
    assert correct(client, scans["large_smile"], p55={"point": better}).status_code == 200
    assert smile() == ((8, 6), "assumed")
    correct(client, scans["rest"], piris_r={"radius": 11.77 / 1.8}, piris_l={"radius": 11.77 / 1.8})
    assert smile() == ((7.2, 5.4), "assumed")
    client.patch(reverse("api-subject-palsy", args=[subject.pk]), {"iris_diameter_mm": 11.77 / 0.9}, "application/json")
    assert smile() == ((8, 6), "measured")

    correct(client, scans["large_smile"])
    first, second = scans["large_smile"].annotations.filter(source__name="Corrections").order_by("created_at")
    assert second.supersedes == first and second.assisted_by == cast.frontal_model
    assert np.flatnonzero(second.status_array == 4).tolist() == [54]


def test_a_correction_that_another_has_overtaken_is_not_stored(cast, client_of):
    scan, slow = planted.photograph(cast, cast.subject()), client_of(cast.coordinator_a)
    begun = slow.post(reverse("api-correction-list"), {"scan": scan.pk}, "application/json").json()
    correct(client_of(cast.coordinator), scan)

    answer = slow.post(reverse("api-correction-submit", args=[begun["id"]]), {"version": 0}, "application/json")

    assert answer.status_code == 400 and "have changed since you began" in answer.json()["detail"]


def test_a_retake_wins_until_it_is_rejected_and_a_person_beats_the_model(cast, client_of):
    subject, client = cast.subject(affected_side="left"), client_of(cast.coordinator)
    planted.photo_set(cast, subject, planted.eight(0.25))
    retake = planted.photograph(cast, subject, "Brow raise", planted.face(brow=(6, 6)), number=9)
    assert visits(client, subject)[0]["overall_percent"] == pytest.approx(50, abs=0.01)

    for rater, mm in (("B", 0), ("A", 3.3)):
        cast.annotation(retake, rater, planted.in_pixels(planted.face(brow=(6, mm))), cast.frontal, iris_radii=[6, 6])
    assert visits(client, subject)[0]["overall_percent"] == pytest.approx(35, abs=0.01)

    Scan.objects.filter(pk=retake.pk).update(quality="rejected")
    assert visits(client, subject)[0]["overall_percent"] == pytest.approx(25, abs=0.01)


def test_the_dashboard_keeps_opposite_palsies_from_cancelling(cast, run_jobs):
    first, last = np.array([0.1, 0.3, 0.5]), np.array([0.6, 0.7, 0.6])
    needed = ("rest", "brow_raise", "gentle_closure", "large_smile")
    for number, side in enumerate((0, 1, 0)):
        subject = cast.subject(affected_side=("right", "left")[side])
        # The labels say nothing of the order; the dates do.
        for label, day, function in (("a", 9, last[number]), ("b", 1, first[number])):
            faces = planted.eight(function, side)
            planted.photo_set(cast, subject, {key: faces[key] for key in needed}, label)
            subject.visits.filter(label=label).update(date=date(2024, 1, day))
    planted.photograph(cast, cast.subject())
    planted.photograph(cast, cast.subject(consent=(), affected_side="left"))

    run = request_run(Question(cast.study, analyses()["palsy"], [cast.a]), by=cast.statistician)
    run_jobs()

    result = type(run).objects.get(pk=run.pk).result
    smile = next(row for row in result.tables["palsy_sides"].rows if row["score"] == "Excursion in large smile")
    assert (smile["n"], smile["affected"], smile["healthy"]) == pytest.approx((3, 2.4, 8), abs=1e-3)
    assert smile["p"] == pytest.approx(stats.ttest_1samp(8 * first - 8, 0).pvalue, rel=1e-3)
    change = result.tables["palsy_change"].rows[0]
    assert (change["change"], change["p"]) == pytest.approx((100 / 3, stats.ttest_rel(last, first).pvalue), rel=1e-3)
    assert result.used == "6 visits of 3 subjects"
    assert result.dropped == ["1 visit of subjects whose affected side is not recorded as left or right."]
    header, labels, values = result.attachments[0].sheet()
    assert sorted(values[:, header.index("overall") - labels.shape[1]]) == pytest.approx([10, 30, 50, 60, 60, 70])


def test_a_clip_goes_from_upload_to_peaks_and_any_frame_can_be_corrected(cast, model, client_of, run_jobs):
    client, model.faces = client_of(cast.coordinator), planted.smiling_clip()[1]
    frames = [np.rot90(planted.numbered_frame(number)) for number in range(30)]
    data = planted.clip_bytes(frames, turn=-90, metadata={"title": "Jane Roe"})
    files = [ContentFile(data, name="7.MOV"), ContentFile(b"no", name="8.mp4")]
    client.post(
        reverse("api-upload-list"), {"centre": cast.a.pk, "kind": "video", "files": files, "consent": "analysis"}
    )
    run_jobs()
    clip = Scan.objects.get()

    [smile] = client.get(reverse("api-scan-motion", args=[clip.pk])).json()["events"]
    assert (smile["frame"], smile["right"], smile["left"]) == pytest.approx((20, 8, 2), abs=0.2)
    assert (clip.quality, clip.width_px, clip.height_px) == ("good", 200, 240)
    assert b"Jane Roe" not in client.get(reverse("scan-preview", args=[clip.pk])).getvalue()
    assert client.get(reverse("scan-original", args=[clip.pk])).status_code == 404

    still = clips.take_still(clip, 20, by=cast.coordinator)
    assert clips.take_still(clip, 20, by=cast.coordinator) == still
    image = planted.Image.open(io.BytesIO(client.get(reverse("scan-preview", args=[still.pk])).getvalue()))
    assert planted.number_of(np.asarray(image)) == 20 and image.getpixel((5, 5))[0] > 200
    correct(client, still, p55={"point": planted.in_pixels(planted.face(smile=(0, 5)))[54].tolist()})
    frames = rows(client.get(reverse("scan-motion-download", args=[clip.pk, "frames.csv"])))
    assert float(frames[20]["excursion_left_mm"]) == pytest.approx(5, abs=0.01)


def test_a_clip_without_a_face_gets_a_reason(cast, model, client_of, run_jobs):
    client, model.faces = client_of(cast.coordinator), [None] * 30
    given = {"centre": cast.a.pk, "subject": "1", "consent": "analysis"}
    client.post(reverse("api-palsy-sets"), given | {"clip": ContentFile(planted.numbered_clip(), name="a.mp4")})
    run_jobs()

    assert (
        b"No face was found" in client.get(reverse("scan-motion", args=[Scan.objects.get(quality="failed").pk])).content
    )


def test_withdrawal_and_blind_annotation_hide_every_number(cast, client_of):
    subject, user = cast.subject(affected_side="left"), cast.coordinator_a
    scans, clip = planted.photo_set(cast, subject, {"rest": planted.face()}), planted.tracked(cast, subject)
    still = clips.take_still(clip, 3, by=user)

    def shown_to(person):
        client = client_of(person)
        pages = [reverse("subject-palsy", args=[subject.pk]), reverse("scan-palsy", args=[still.pk])]
        return [
            bool(rows(client.get(reverse("subject-palsy-download", args=[subject.pk, "measures"])))),
            *(b'class="curves"' in client.get(page).content for page in pages),
            client.get(reverse("scan-motion-download", args=[clip.pk, "points.f32"])).status_code == 200,
            client.post(reverse("correction-new", args=[scans["rest"].pk])).status_code == 302,
        ]

    assert all(shown_to(user))
    Membership.objects.create(study=cast.study, user=user, role="annotator", centre=cast.a)
    open_session(
        cast.frontal, [user], Selection(), by=cast.coordinator, name="Blind", n_annotators=1, repeat_gap_days=0
    )
    assert not any(shown_to(user)) and all(shown_to(cast.coordinator))
    subjects.record_consent(Subject.objects.filter(pk=subject.pk), ["analysis"], False, by=cast.coordinator)
    assert not any(shown_to(cast.coordinator))


def test_a_clip_is_hidden_from_its_visits_grader_and_its_other_frames_from_a_blind_annotator(cast):
    subject, user = cast.subject(), also_annotator(cast, cast.coordinator_a)
    rest, clip = planted.photograph(cast, subject), planted.tracked(cast, subject)
    grading = session_of(cast, [rest], [user], mode="rating", rating_scales=["house_brackmann"])
    assert tracked_clip(user, clip) is None and tracked_clip(cast.coordinator, clip)

    type(grading).objects.update(closed_at=grading.created_at)
    asked, next_frame = (clips.take_still(clip, frame, by=user) for frame in (3, 4))
    session_of(cast, [asked], [user], name="Frames")
    assert not access.visible_annotations(user).filter(scan=next_frame) and next_frame.annotations.exists()


def test_a_clip_takes_a_ruler_on_a_frame_warns_of_a_wrong_scale_and_follows_its_review(cast, client_of):
    clip, by = planted.tracked(cast, cast.subject()), cast.coordinator
    with pytest.raises(Refused, match="one of its frames"):
        set_scale(clip, 2, by=by)
    set_scale(clips.take_still(clip, 3, by=by), 2, by=by)

    [smile] = rows(client_of(by).get(reverse("scan-motion-download", args=[clip.pk, "events.csv"])))

    assert (float(smile["right"]), smile["scale"]) == (pytest.approx(16, abs=0.4), "measured")
    assert "Check the scale" in smile["warnings"]
    review(clip, "manual", by=by)
    assert tracked_clip(by, clip) is None
    assert "Accept the model's landmarks" in client_of(by).get(reverse("scan", args=[clip.pk])).text


def test_a_retake_wins_under_any_name_of_its_expression(cast):
    subject = cast.subject()
    *_, retake = (planted.photograph(cast, subject, name, number=n) for n, name in enumerate(("neutral", "rest")))
    assert PalsyReport(cast.coordinator, subject).visits[0].photographs["rest"].scan == retake


@pytest.mark.parametrize(
    "labels", ["1,2,10", "baseline,3,12", "pre,post", "Pre-op,month3,month12", "1 month,6 months,12 months", "V2,V10"]
)
def test_undated_visits_are_put_in_order_though_their_folders_came_by_name(labels):
    added = [Visit(label=label, created_at=n) for n, label in enumerate(sorted(labels.split(",")))]
    assert ",".join(visit.label for visit in in_order_of_time(added)) == labels


def test_a_corrected_peak_leaves_one_smile_and_a_corrected_iris_scales_the_clip(cast, client_of):
    clip, by = planted.tracked(cast, cast.subject()), cast.coordinator
    lesser = planted.in_pixels(planted.face(smile=(4, 2)))[48].tolist()

    correct(client_of(by), clips.take_still(clip, 20, by=by), p49={"point": lesser})

    [smile] = tracked_clip(by, clip).motion.events
    assert (smile.frame, *smile.sides) == pytest.approx((20, 4, 2), abs=0.01) and min(smile.speeds) > 0
    wider = {"radius": 1.25 * planted.IRIS_RADIUS}
    correct(client_of(by), clips.take_still(clip, 0, by=by), piris_r=wider, piris_l=wider)
    assert tracked_clip(by, clip).motion.events[0].sides == pytest.approx((3.2, 1.6), abs=0.01)


def test_frames_that_the_model_doubts_give_no_event_until_they_are_accepted(cast, client_of):
    clip, by = planted.tracked(cast, cast.subject(), doubts=5 * (np.arange(30) > 11)), cast.coordinator

    found = tracked_clip(by, clip)

    assert found.motion.events == [] and "18 of the 30 frames" in found.warnings[0]
    review(clip, "accepted", by=by)
    events, frames = (
        rows(client_of(by).get(reverse("scan-motion-download", args=[clip.pk, name])))
        for name in ("events.csv", "frames.csv")
    )
    assert float(events[0]["right"]) == pytest.approx(8, abs=0.2) and "doubt" in events[0]["doubt"]
    assert [row["doubted"] for row in frames[11:13]] == ["0", "1"]
