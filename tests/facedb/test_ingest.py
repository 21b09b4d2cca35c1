import hashlib
import io
import zipfile
from pathlib import Path

import pytest
from django.core.files.base import ContentFile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facedb import access, limits
from facedb.actions import scans, studies, subjects, uploads
from facedb.errors import Refused
from facedb.intake.naming import file_names
from facedb.intake.paths import clean_path
from facedb.models import Scan, Subject, Upload
from facedb.queries.scans import stored_mesh
from facedb.queries.uploads import outcomes
from facedb.store import files
from landmarking.isolation import isolated
from tests.faces import triangle_obj, upload, zipped
from tests.landmarking.misbehaving import fragile_preview

pytestmark = pytest.mark.usefixtures("engine")


def jpeg(colour="red", size=(8, 4), **options):
    out = io.BytesIO()
    Image.new("RGB", size, colour).save(out, "JPEG", **options)
    return out.getvalue()


def textured(folder, size, colour="red"):
    return {
        f"{folder}scan.obj": triangle_obj(size, "mtllib scan.mtl\n"),
        f"{folder}scan.mtl": b"newmtl skin\nmap_Kd E:\\captures\\Skin.JPG\n",
        f"{folder}skin.jpg": jpeg(colour),
    }


def results(outcomes):
    return {name: outcome.outcome for name, outcome in outcomes.items()}


def test_bad_files_get_their_reasons_and_do_not_stop_the_good_ones(cast):
    batch = {"1.obj": triangle_obj(1), "2.obj": b"v 0 0 0\nf 1 2 3\n", "3.ply": b"", "4.zip": b"PK", "notes.txt": b"x"}
    done = upload(cast.a, batch | {".DS_Store": b"x"}, by=cast.coordinator)

    assert results(done) == {
        "1.obj": "added",
        "2.obj": "refused",
        "3.ply": "refused",
        "4.zip": "refused",
        "notes.txt": "ignored",
    }
    assert "empty" in done["3.ply"].message
    assert list(Subject.objects.values_list("pseudonym", flat=True)) == ["1"]


def test_originals_come_back_byte_for_byte_and_each_folder_keeps_its_own_texture(cast, client_of):
    batch = textured("S1/", 1, "red") | textured("S2/", 2, "blue")
    done = upload(
        cast.a, {"all.zip": zipped(batch | {"__MACOSX/._x": b""})}, pattern="{subject}/*", by=cast.coordinator
    )

    assert results(done) == {"all/S1/scan.obj": "added", "all/S2/scan.obj": "added"}
    scan = Scan.objects.get(visit__subject__pseudonym="S2")
    assert stored_mesh(scan).texture.images == (batch["S2/skin.jpg"],)
    cast.release_face(scan.visit.subject)
    archive = zipfile.ZipFile(io.BytesIO(client_of(cast.coordinator).get(f"/scans/{scan.pk}/original/").getvalue()))
    assert {f"S2/{name}": archive.read(name) for name in archive.namelist()} == textured("S2/", 2, "blue")


def test_captures_of_one_name_in_several_folders_do_not_become_one_subject(cast):
    done = upload(cast.a, {"S1/scan.obj": triangle_obj(1), "S2/scan.obj": triangle_obj(2)}, by=cast.coordinator)

    assert set(results(done).values()) == {"refused"}
    assert "{subject}/*" in done["S1/scan.obj"].message


def test_a_missing_texture_is_noted_and_can_follow_later(cast):
    batch = textured("", 1)
    first = upload(cast.a, {"scan.obj": batch["scan.obj"]}, by=cast.coordinator)["scan.obj"]
    assert "untextured" in first.message

    again = upload(cast.a, batch, by=cast.coordinator)
    assert results(again) == {"scan.obj": "duplicate"}
    assert stored_mesh(Scan.objects.get(is_textured=True)).texture.images == (batch["skin.jpg"],)


def test_the_same_file_under_another_subject_is_raised_only_to_who_may_see_both(cast):
    upload(cast.a, {"secret.obj": triangle_obj(1)}, by=cast.coordinator_a)
    twin = upload(cast.b, {"other.obj": triangle_obj(1)}, by=cast.coordinator_b)["other.obj"]

    assert (twin.outcome, Scan.objects.count(), Subject.objects.count()) == ("refused", 1, 1)
    assert "secret" not in outcomes(twin.upload, cast.coordinator_b)[0].message
    assert "subject secret at A" in outcomes(twin.upload, cast.coordinator)[0].message
    seen_by = [
        name for name in ("coordinator", "coordinator_a", "coordinator_b") if access.visible_twins(getattr(cast, name))
    ]
    assert seen_by == ["coordinator"]

    scans.review(Scan.objects.get(), "rejected", "Filed under the wrong subject.", by=cast.coordinator)
    assert upload(cast.b, {"other.obj": triangle_obj(1)}, by=cast.coordinator_b)["other.obj"].outcome == "added"


def test_a_table_files_scans_with_their_details_and_drops_what_the_study_does_not_define(cast):
    studies.add_covariate(cast.study, "BMI", "number", True, by=cast.coordinator)
    table = "File;Subject;Visit;Date;Age;Sex;BMI;Name\na.obj;007;m6;13/04/2020;8,5;F;17,2;Jane Roe\n"
    table += "B;007;m12;;9;;;Jane Roe\n"
    batch = {"x/a.obj": triangle_obj(1), "x/b.obj": triangle_obj(2), "x/c.obj": triangle_obj(3)}
    done = upload(cast.a, batch, table=table, by=cast.coordinator)

    assert results(done) == {"x/a.obj": "added", "x/b.obj": "added", "x/c.obj": "refused"}
    visit = done["x/a.obj"].scan.visit
    assert (visit.subject.pseudonym, visit.subject.sex, visit.subject.visits.count()) == ("007", "female", 2)
    assert (visit.label, str(visit.date), visit.age_years, visit.covariates) == ("m6", "2020-04-13", 8.5, {"bmi": 17.2})
    assert Upload.objects.get().options["table"] == {"rows": {}, "unused": ["Name"]}


def test_a_table_with_bad_rows_lists_them_all_and_one_that_contradicts_the_record_changes_nothing(cast):
    with pytest.raises(Refused, match=r"(?s)row 2: age '200.0' is not an age.*row 3: sex 'q'"):
        upload(cast.a, {}, table="file,subject,age,sex\na,1,200,f\nb,2,3,q\n", by=cast.coordinator)

    cast.subject("1", sex="male")
    done = upload(cast.a, {"a.obj": triangle_obj(1)}, table="file,subject,sex\na,1,f\n", by=cast.coordinator)
    assert "already male" in done["a.obj"].message
    assert not Scan.objects.exists()


def test_consent_is_never_assumed_and_an_upload_never_overrules_a_withdrawal(cast):
    upload(cast.a, {"1.obj": triangle_obj(1), "2.obj": triangle_obj(2)}, by=cast.coordinator)
    assert not access.consenting("analysis").exists()

    subjects.record_consent(Subject.objects.filter(pseudonym="1"), ["analysis"], False, by=cast.coordinator)
    upload(cast.a, {"1.obj": triangle_obj(1), "2.obj": triangle_obj(2)}, consent=["analysis"], by=cast.coordinator)
    assert [subject.pseudonym for subject in access.consenting("analysis")] == ["2"]


def test_a_photograph_is_kept_whole_and_served_upright_without_its_metadata(cast, client_of):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "Jane Roe"})  # a quarter turn, and a name
    photo = jpeg(exif=exif)
    scan = upload(cast.a, {"1.jpg": photo}, kind="frontal_photo", by=cast.coordinator)["1.jpg"].scan

    assert (scan.width_px, scan.height_px, scan.sha256) == (4, 8, hashlib.sha256(photo).hexdigest())
    assert files.read(scan.sha256) == photo
    client = client_of(cast.coordinator)
    assert b"Jane Roe" not in client.get(f"/scans/{scan.pk}/preview/").getvalue()
    assert client.get(f"/scans/{scan.pk}/original/").status_code == 404


def test_limits_refuse_without_reading_and_name_themselves(cast, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    monkeypatch.setattr(limits, "MAX_SCAN_BYTES", 100)
    batch = {"many.zip": zipped({f"{n}.obj": b"" for n in range(4)}), "big.zip": zipped({"1.obj": bytes(101)})}
    done = upload(cast.a, batch, by=cast.coordinator)

    assert "may hold 3 files" in done["many.zip"].message
    assert "which is the limit" in done["big/1.obj"].message


def test_a_file_that_crashes_or_hangs_its_reader_costs_only_itself(cast, monkeypatch):
    def impatient(function, data):
        return isolated(fragile_preview, data, seconds=0.2 if data == b"hang" else 60)

    monkeypatch.setattr("facedb.intake.reading.isolated", impatient)
    batch = {"1.jpg": b"crash", "2.jpg": jpeg("red"), "3.jpg": b"hang", "4.jpg": jpeg("blue")}
    done = upload(cast.a, batch, kind="frontal_photo", by=cast.coordinator)

    assert results(done) == {"1.jpg": "refused", "2.jpg": "added", "3.jpg": "refused", "4.jpg": "added"}
    assert "crashed the reader" in done["1.jpg"].message and "more than 0.2 seconds" in done["3.jpg"].message
    assert Upload.objects.get().job.attempt == 1


def test_nothing_stays_staged_after_a_job_or_an_abandoned_upload(cast, settings, django_capture_on_commit_callbacks):
    with django_capture_on_commit_callbacks(execute=True):
        upload(cast.a, {"1.obj": b"broken"}, by=cast.coordinator)
        left = uploads.open_upload(cast.a, by=cast.coordinator)
        uploads.stage(left, "2.obj", ContentFile(b"x"), by=cast.coordinator)
        Upload.objects.filter(pk=left.pk).update(created_at=left.created_at - uploads.ABANDONED_AFTER)
        uploads.clear_abandoned()

    assert not [path for path in Path(settings.MEDIA_ROOT).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("{subject}", "batch/007.PLY", ("007", "", "rest")),
        ("{subject}_{visit}", "MM_118_2.obj", ("MM_118", "2", "rest")),
        ("{subject}/{visit}/*", "site/P1/baseline/capture.obj", ("P1", "baseline", "rest")),
        ("sub-{subject}_{expression}.ply", "SUB-4_Smile.ply", ("4", "", "smile")),
    ],
)
def test_patterns(pattern, name, expected):
    filing = file_names([name], pattern, None)[name]
    assert (filing.subject, filing.visit, filing.expression) == expected


@pytest.mark.parametrize("pattern", ["{visit}", "{subject}{visit}", "{subject}_{subject}", "{subject}_{name}"])
def test_a_pattern_that_cannot_settle_the_subject_is_refused(pattern):
    with pytest.raises(Refused):
        file_names([], pattern, None)


@settings(derandomize=True, max_examples=100)
@given(st.text(alphabet="./\\a_", max_size=12))
def test_no_path_leads_out_of_its_upload(name):
    path = clean_path(name)
    assert ".." not in path.split("/")
    assert not path.startswith("/")
    assert clean_path(path) == path


def test_a_date_tells_visits_apart_but_never_becomes_the_label_that_statisticians_see(cast):
    table = "file,subject,date\na,P1,2021-06-30\nb,P1,2020-04-13\nc,P1,2020-04-13\n"
    batch = {f"{name}.obj": triangle_obj(size) for size, name in enumerate("abc", 1)}
    done = upload(cast.a, batch, table=table, by=cast.coordinator)

    visits = {name: (each.scan.visit.label, str(each.scan.visit.date)) for name, each in done.items()}
    assert visits == {"a.obj": ("2", "2021-06-30"), "b.obj": ("1", "2020-04-13"), "c.obj": ("1", "2020-04-13")}
    assert set(results(upload(cast.a, batch, table=table, by=cast.coordinator)).values()) == {"duplicate"}
    assert Subject.objects.get().visits.count() == 2


@pytest.mark.parametrize("stored", ["Zu\u0308rich".encode(), "Zürich".encode("cp850")], ids=["macOS", "Windows"])
def test_a_zipped_folder_keeps_its_accents_and_its_paths(cast, stored):
    placeholder = "#" * len(stored)
    archive = zipped({f"scans/{placeholder}-1.obj": triangle_obj(1), "__MACOSX/scans/._1.obj": b""})
    table = "file,subject\nD:\\study\\scans\\Zürich-1.obj,P1\n"

    done = upload(
        cast.a, {"scans.zip": archive.replace(placeholder.encode(), stored)}, table=table, by=cast.coordinator
    )

    assert results(done) == {"scans/Zürich-1.obj": "added"}


def test_a_scan_that_names_no_visit_joins_the_only_one_and_is_never_guessed_among_several(cast, client_of):
    cast.subject("once").visits.create(label="baseline", age_years=31)
    for label in ("baseline", "m6"):
        cast.subject("twice").visits.create(label=label)
    cast.subject("stray", cast.b)
    sent = {f"{name}.obj": triangle_obj(n + 1) for n, name in enumerate(("once", "twice", "stray"))}

    asked = {"kind": "mesh", "centre": cast.a.pk, "names": "\n".join(sent)}
    seen, seen_at_a = (
        client_of(user).post(f"/studies/{cast.study.pk}/upload/filing/", asked).text
        for user in (cast.coordinator, cast.coordinator_a)
    )
    done = upload(cast.a, sent, by=cast.coordinator)

    assert done["once.obj"].scan.visit.age_years == 31 and "<td>baseline</td>" in seen
    assert done["twice.obj"].scan is None and "2 visits" in done["twice.obj"].message and "2 visits" in seen
    assert done["stray.obj"].scan.visit.label == "1" and "1 subject is new: stray" in seen
    assert "on record at centre B" in seen and "on record" not in seen_at_a


@pytest.mark.parametrize("heading", ["centre", "redcap_data_access_group"])
def test_a_table_of_several_centres_files_only_the_rows_of_the_uploads_own(cast, heading):
    table = f"file,{heading},subject\na,b,009\na,a,001\nb,b,001\nc,,002\n"
    batch = {f"{name}.obj": triangle_obj(size) for size, name in enumerate("abc", 1)}
    done = upload(cast.a, batch, table=table, by=cast.coordinator)

    assert list(Scan.objects.values_list("file_name", "visit__subject__pseudonym")) == [("a.obj", "001")]
    assert "names the centre 'b'" in done["b.obj"].message and "has no centre" in done["c.obj"].message


def test_another_spelling_makes_no_second_subject_or_visit(cast, client_of):
    cast.subject("007", consent=()), cast.subject("P01").visits.create(label="month_6")
    names = ["7-m0.obj", "p01-m0.obj", "P01-Month 6.obj", "Q1-m0.obj", "q1-m0.obj"]
    asked = {"kind": "mesh", "centre": cast.a.pk, "pattern": "{subject}-{visit}", "names": "\n".join(names)}
    seen = client_of(cast.coordinator).post(f"/studies/{cast.study.pk}/upload/filing/", asked).text
    batch = {name: triangle_obj(size) for size, name in enumerate(names, 1)}
    done = upload(cast.a, batch, pattern=asked["pattern"], consent=["analysis"], by=cast.coordinator)

    assert Subject.objects.count() == 3 and done["P01-Month 6.obj"].scan.visit.label == "month_6"
    assert "but there is 007" in done["7-m0.obj"].message and "but there is 007" in seen


def test_a_dated_file_dates_the_only_visit_unless_it_could_be_a_follow_up(cast):
    cast.subject("P1").visits.create(age_years=30)
    upload(cast.a, {"P2.obj": triangle_obj(3)}, by=cast.coordinator)
    table = "file,subject,date\na,P1,2020-04-13\nb,P2,2020-04-13\n"
    done = upload(cast.a, {"a.obj": triangle_obj(1), "b.obj": triangle_obj(2)}, table=table, by=cast.coordinator)

    visit = done["a.obj"].scan.visit
    assert (visit.age_years, str(visit.date)) == (30, "2020-04-13")
    assert "visit 1, which has no date" in done["b.obj"].message


def test_an_expression_from_a_table_is_stored_and_compared_as_one_from_a_name(cast):
    upload(cast.a, {"P1.obj": triangle_obj(1)}, by=cast.coordinator)
    done = upload(
        cast.a, {"a.obj": triangle_obj(2)}, table="file,subject,expression\na,P1,Neutral\n", by=cast.coordinator
    )

    assert done["a.obj"].scan.expression == "neutral" and "already had a scan" in done["a.obj"].message
