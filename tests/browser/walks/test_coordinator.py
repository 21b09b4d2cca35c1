"""The job in docs/coordinator.md, done in Chromium from an empty installation to a restored backup.

The faces and the annotators' work are simulated, and stand-ins that know the truth take the models' place.
"""

import csv
import re
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from facedb.actions.accounts import setup_key
from facedb.jobs import models
from facedb.models import Annotation, Scan, Subject, User
from facedb.models.sessions import Assignment
from landmarking.formats.ply import ply_bytes
from landmarking.protocols import load_protocol
from tests.browser.annotate.driver import Driver
from tests.browser.walks.steps import PATIENCE_MS, assert_accessible, follow, go_to, press
from tests.cast import PASSWORD
from tests.facedb.test_jobs import Killed, fall_silent
from tests.facedb.test_landmark_files_import import FACE37, cliniface, fcsv
from tests.faces import face, face_ply, triangle_obj, true_points
from tests.jobs import run_queued
from tests.operations.installation import PASSPHRASE, Installation
from tests.palsy import planted
from tests.sessions.work import hand_in, queue

FACE20 = load_protocol("face20")
SBAL_L = FACE20.names.index("sbal_l")
SUBJECTS = [*(f"A{n}" for n in range(1, 10)), "B1", *(f"C{n}" for n in range(1, 7))]
MESHES = {name: face(seed) for seed, name in enumerate(SUBJECTS) if name not in ("A7", "A8", "A9")}
MESHES["A5"] = replace(MESHES["A5"], vertices=MESHES["A5"].vertices / 1000)
MESHES["A6"] = replace(MESHES["A6"], vertices=MESHES["A6"].vertices[:, [1, 0, 2]] * [-1, 1, 1])
ANNOTATORS = {"ana": "A", "abe": "A", "cy": "C", "cam": "C", "cleo": "C"}
DROP = """files => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
  document.getElementById("drop-zone").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def field(page, label):
    return page.get_by_label(label, exact=True)


def choose(control, files):
    control.set_input_files([{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])


def shows(page, *texts, within="main"):
    for text in texts:
        expect(page.locator(within)).to_contain_text(text, timeout=PATIENCE_MS)


def let_jobs_run(page):
    """Wait for the page to show a job, do the workers' part, and wait until the page has noticed."""
    bars = page.locator("[hx-get] > progress")
    bars.first.wait_for()
    run_queued()
    expect(bars).to_have_count(0, timeout=PATIENCE_MS)
    page.wait_for_load_state()


def take_step(page, title):
    go_to(page, "Overview")
    page.locator(".step", has_text=title).locator(".btn").click()
    page.wait_for_load_state()


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link).click()
    return download.value.path()


def annotate(names, but_for=0):
    """Their points scatter by 0.1 mm, and at centre C they put the left subalare 2 mm low."""
    rng = np.random.default_rng(0)
    for name in names:
        for turn in queue(User.objects.get(username=name))[but_for:]:
            scan = turn.case.scan
            points = true_points(MESHES[scan.file_name.removesuffix(".ply")], FACE20)
            points += rng.normal(0, 0.1, points.shape) / scan.scale.mm_per_unit
            points[SBAL_L, 1] -= 2 * (ANNOTATORS[name] == "C")
            hand_in(turn, points)


def create_the_study(page):
    page.goto(f"/first-account/{setup_key()}/")
    assert_accessible(page)
    for label, text in {"Username": "ada", "Password": PASSWORD, "Password confirmation": PASSWORD}.items():
        field(page, label).fill(text)
    press(page, "Create the account")
    field(page, "Name").fill("Growth")
    field(page, "Centres").fill("A\nB\nC")
    press(page, "Create the study")
    # The whole of a study's life is in sight on a laptop.
    expect(page.get_by_role("link", name="Lock", exact=True)).to_be_in_viewport(ratio=1)


def invite_staff(page, other):
    take_step(page, "Invite your colleagues")
    for name, centre in (ANNOTATORS | {"bea": "B"}).items():
        field(page, "User name").fill(name)
        field(page, "Role").select_option("annotator" if name in ANNOTATORS else "coordinator")
        field(page, "Centre").select_option(label=centre)
        press(page, "Add")
    assert_accessible(page)
    other.goto(page.get_by_label("Invitation link for bea").input_value())
    for password in other.locator("[type=password]").all():
        password.fill(PASSWORD)
    press(other, "Set the password")


def import_subjects(page):
    rows = [f"{name},baseline_arm_1,{name[0].lower()},1990-01-01,2020-01-01,2" for name in SUBJECTS]
    table = "\n".join(["record_id,redcap_event_name,redcap_data_access_group,dob,visit_date,gndr", *rows])
    take_step(page, "Import your subjects")
    choose(field(page, "Table"), {"DATA.csv": table.encode()})
    field(page, "Centre").select_option(label="A")
    press(page, "Check the table")
    with page.expect_navigation():
        field(page, "gndr").select_option("sex")
    shows(page, "to put right")
    assert_accessible(page)
    with page.expect_navigation():
        field(page, "In gndr, 2 means").select_option("female")
    assert not Subject.objects.exists()
    press(page, "Import")
    let_jobs_run(page)
    shows(page, "16 subjects added, 16 visits added")


def record_consent(page):
    take_step(page, "Record consent for 16 subjects")
    assert_accessible(page)
    field(page, "training").check()
    field(page, "sharing").check()
    press(page, "Grant for all 16")
    follow(page, "Show all")
    expect(page.locator(".badge", has_text="Granted")).to_have_count(3 * 16)


def upload(page, centre, files, dropped=()):
    go_to(page, "Upload scans")
    field(page, "Centre").select_option(label=centre)
    choose(page.locator("#pick-files"), files)
    page.evaluate(DROP, dropped)
    shows(page, f"{len(files) + len(dropped)} scan", "baseline", within="#filing")
    if dropped:
        assert_accessible(page)
    with page.expect_navigation():
        press(page, "Upload")


def scans_of(centre):
    return {f"{name}.ply": ply_bytes(mesh) for name, mesh in MESHES.items() if name[0] == centre}


def upload_scans(page):
    files = scans_of("A") | {"A7.ply": face_ply(0)[:5000], "A8.ply": face_ply(0)}
    upload(page, "A", files, dropped=[["A9.obj", triangle_obj(1, "mtllib lost.mtl\n").decode()]])
    let_jobs_run(page)
    shows(page, "7 added, 2 refused")
    reasons = {"A5": "m (inferred)", "A6": "Good", "A7": "cut short", "A8": "subject A1", "A9": "texture is missing"}
    for name, reason in reasons.items():
        expect(page.get_by_role("row", name=f"{name}.")).to_contain_text(reason)
    assert_accessible(page)

    upload(page, "A", files)
    let_jobs_run(page)
    shows(page, "6 duplicate, 2 refused")
    assert [round(age) for age in Scan.objects.values_list("visit__age_years", flat=True)] == [30] * 7
    upload(page, "B", scans_of("B"))
    let_jobs_run(page)


def run_the_model(page, engine, monkeypatch):
    """The worker dies on the third scan, and the model doubts the last."""
    predict, calls = engine.predict, iter(range(99))

    def mortal(*arguments):
        if next(calls) == 2:
            raise Killed
        return predict(*arguments)

    engine.n_calls, engine.doubts = 0, [0.2] * 5 + [1.5]
    upload(page, "C", scans_of("C"))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(engine, "predict", mortal)
        run_queued()
    shows(page, "6 added")
    assert fall_silent() == 1
    let_jobs_run(page)
    assert engine.n_calls == Annotation.objects.filter(scan__visit__subject__centre__name="C").count() == 6
    go_to(page, "Jobs")
    expect(page.get_by_role("row", name="attempt 2")).to_contain_text("Done")
    assert_accessible(page)

    take_step(page, "Review 2 scans")
    assert_accessible(page)
    follow(page, "Start with the worst")
    field(page, "Why it is unusable").fill("Not a face")
    press(page, "Reject")
    shows(page, "The fit is poor.")
    page.locator(".viewer[data-state=ready]").wait_for()
    assert_accessible(page)
    press(page, "Accept the model's landmarks")
    take_step(page, "Sort out 1 file")
    press(page, "Dealt with")
    shows(page, "No scan is waiting for review.")


def find_nothing_of_other_centres(other):
    other.reload()
    expect(other.locator(".figures strong")).to_have_text(["1", "1", "1", "0"])
    expect(other.get_by_role("link", name=re.compile("Lock|Settings"))).to_have_count(0)
    go_to(other, "Scans")
    expect(other.locator("tbody tr a")).to_have_text(["B1"])
    assert_accessible(other)
    scan = Scan.objects.get(file_name="A1.ply")
    assert [other.goto(f"/scans/{scan.pk}/{part}").status for part in ("preview/", "")] == [404, 404]
    assert_accessible(other)
    assert other.request.get("/api/v1/subjects/").json()["count"] == 1


def add_a_palsy_set(page):
    go_to(page, "Add a palsy set")
    field(page, "Centre").select_option(label="B")
    field(page, "Subject").fill("B1")
    field(page, "Affected side").select_option("left")
    photographs = {f"{key}.jpg": planted.jpeg(n) for n, key in enumerate(planted.EXPRESSIONS) if key != "pucker"}
    choose(page.locator("#pick-all"), photographs)
    shows(page, "7 of 8 photographs")
    assert_accessible(page)
    with page.expect_navigation():
        press(page, "Upload")
    let_jobs_run(page)
    shows(page, "The set lacks pucker", "the left side has 25% of the healthy side's movement")
    assert_accessible(page)


def import_landmarks(page):
    def dry_run(name, text, rater=""):
        go_to(page, "Import landmarks")
        field(page, "Centre").select_option(label=name[0])
        choose(field(page, "Files"), {name: text.encode()})
        field(page, "Placed by").fill(rater)
        press(page, "Check the files")

    def finish():
        press(page, "Import")
        let_jobs_run(page)
        shows(page, "1 placement of 1 subject imported")

    for name in ("A1", "C1"):
        dry_run(f"{name}.fcsv", fcsv(FACE20.names, true_points(MESHES[name], FACE20)), "Expert")
        shows(page, "none is mirrored")
        finish()

    dry_run("A2.xml", cliniface(true_points(MESHES["A2"], FACE37)))
    page.locator(".viewer[data-state=ready]").wait_for()
    shows(page, "1 of 1 placements are mirror-handed", "Named left", "Named right")
    assert_accessible(page)
    expect(page.get_by_label("Swap")).to_be_checked()
    finish()
    stored = Annotation.objects.get(source__name="Cliniface").point_array
    np.testing.assert_allclose(stored, true_points(MESHES["A2"], FACE20), atol=1e-3)


def new_session(page, name):
    go_to(page, "Sessions")
    follow(page, "New session")
    field(page, "Name").fill(name)
    for annotator in ANNOTATORS:
        field(page, annotator).check()


def qualify_the_annotators(page):
    new_session(page, "Practice")
    page.get_by_label("Qualification:").check()
    field(page, "Answers from").select_option(label="Expert")
    press(page, "Open the session")
    annotate(ANNOTATORS)
    take_step(page, "Close “Practice”")
    expect(page.locator(".badge", has_text="Passed")).to_have_count(5)
    press(page, "Close the session")


def assign_and_reassign(page):
    new_session(page, "Round one")
    shows(page, "At C: cam, cleo, cy.", "Passed a qualification: abe, ana, cam, cleo, cy.")
    page.get_by_label("Insist that they have passed").check()
    press(page, "Open the session")
    shows(page, "0 of those chosen may work at B")
    assert_accessible(page)
    field(page, "B").uncheck()
    press(page, "Open the session")
    shows(page, "open, with 10 scans", "2 annotators a scan · 20% repeated after 14 days", "0 of 25")

    go_to(page, "Members")
    follow(page, "Manage cleo")
    press(page, "Remove the role now")
    take_step(page, "Reassign work in “Round one”")
    field(page, "Take the open work of").select_option(label="cleo")
    field(page, "cy").check()
    field(page, "cam").check()
    assert_accessible(page)
    press(page, "Reassign")
    annotate(["ana", "cy", "cam"])
    annotate(["abe"], but_for=1)

    page.reload()
    shows(page, "19 of 2")
    for repeat in Assignment.objects.filter(turn="repeat").exclude(available_at=None):
        first = repeat.case.assignments.get(annotator=repeat.annotator, turn="first")
        assert repeat.available_at >= first.submitted_at + timedelta(days=14)
    assert Assignment.objects.filter(turn="repeat", annotator__username="ana").exclude(available_at=None).count() == 1


def adjudicate_a_bias(page):
    go_to(page, "Bias and drift")
    let_jobs_run(page)
    finding = re.compile(
        r"At centre C, annotators place left subalare \(sbal_l\) (1\.9|2\.0|2\.1) mm lower|"
        r"At centre A, annotators place left subalare \(sbal_l\) (1\.9|2\.0|2\.1) mm higher"
    )
    shows(page, finding)
    go_to(page, "Sessions")
    follow(page, "Round one")
    page.get_by_text("Have a shared bias adjudicated").click()
    field(page, "sbal_l").check()
    field(page, "Centre").select_option(label="C")
    press(page, "Send to adjudication")
    go_to(page, "Overview")
    shows(page, finding)
    assert_accessible(page)

    take_step(page, "Adjudicate 5 scans")
    follow(page, "C2")
    assert_accessible(page)
    press(page, "Adjudicate")
    tool, truth = Driver(page), true_points(MESHES["C2"], FACE20)[SBAL_L]
    tool.click(truth)
    tool.press("Enter")
    shows(page, "0 to do")
    on_c2 = Annotation.objects.filter(scan__file_name="C2.ply", superseded_by=None).exclude(source__kind="model")
    heights_mm = {each.source.name: each.point_array[SBAL_L, 1] - truth[1] for each in on_c2}
    assert heights_mm == pytest.approx({"Consensus": 0, "cy": -2, "cam": -2}, abs=0.4)


def redefine_gnathion(page):
    go_to(page, "Protocols")
    follow(page, "Edit face20")
    field(page, "Landmarks, in the order of work").select_option(label="gn · Gnathion")
    field(page, "Definition").fill("The lowest point of the chin, in the midline.")
    assert_accessible(page)
    with page.expect_navigation():
        press(page, "Save as a new version")
    shows(page, "face20 v2", "new or redefined: gn")
    run_queued()
    take_step(page, "Redo 1 landmark in “Round one”")
    press(page, "Redo 1 landmark")
    shows(page, "0 of 19")

    abe = User.objects.get(username="abe")
    still_open, *redos = queue(abe)
    hand_in(still_open, true_points(MESHES[still_open.case.scan.file_name[:2]], FACE20))
    redone = hand_in(redos[0], true_points(MESHES[redos[0].case.scan.file_name[:2]], FACE20)[-1:], names=["gn"])
    assert np.array_equal(redone.annotation.point_array[:-1], redone.redoes.annotation.point_array[:-1])
    page.reload()
    shows(page, "1 of 20")


def refile_a_scan(page):
    take_step(page, "Freeze a cohort")
    field(page, "Name").fill("Interim")
    page.get_by_role("button", name="Freeze as a dataset").click()
    field(page, "Format").select_option("csv")
    field(page, "Table").wait_for()
    page.get_by_role("button", name="Make the file").click()
    rows = csv.DictReader(downloaded(page, "Download Interim").read_text().splitlines())
    assert {row["subject"] for row in rows} == set(MESHES)

    go_to(page, "Scans")
    follow(page, "A4")
    follow(page, "Refile")
    shows(page, "Interim", "Round one")
    field(page, "Subject").fill("A7")
    field(page, "Reason").fill("Mislabelled at the scanner")
    assert_accessible(page)
    press(page, "Move the scan")
    shows(page, "3D scan of A7", "This scan was moved here")
    go_to(page, "Datasets")
    shows(page, "Out of date")


def process_a_withdrawal(page):
    go_to(page, "Subjects")
    follow(page, "C3")
    assert_accessible(page)
    follow(page, "Withdrawal and erasure")
    assert_accessible(page)
    press(page, "Record the withdrawal")
    expect(page.locator(".step", has_text="Interim")).to_contain_text("Closed")
    expect(page.get_by_role("row", name="Interim")).to_contain_text("ada")


def lock_and_hand_over(page, folder, monkeypatch):
    go_to(page, "Lock")
    field(page, "Reason").fill("The data are final")
    assert_accessible(page)
    press(page, "Lock the study")
    expect(page.get_by_role("link", name="Upload scans")).to_have_count(0)
    take_step(page, "Hand over the history")
    page.get_by_text("Check for tampering").click()
    assert_accessible(page)
    history, script = downloaded(page, "Export all"), downloaded(page, "this Python script")
    assert "Mislabelled at the scanner" in history.read_text()
    assert b"Intact" in subprocess.run([sys.executable, script, history], capture_output=True, check=True).stdout

    monkeypatch.setenv("FACEDB_BACKUP_PASSPHRASE", PASSPHRASE)
    call_command("backup", backup := folder / "study.backup")
    restored = Installation(folder / "restored").run("restore", backup)
    assert "Datasets (1): sound" in restored and re.search(r"Audit trail .*: sound", restored)


def test_a_coordinator_takes_a_study_from_nothing_to_a_restored_backup(
    live_server, transactional_db, open_page, engine, settings, tmp_path, monkeypatch
):
    settings.MEDIA_ROOT = tmp_path / "files"
    frontal = planted.ByNumber([planted.in_pixels(points) for points in planted.eight(0.25).values()])
    monkeypatch.setattr(models, "engine_of", lambda version: engine if version.scan_kind == "mesh" else frontal)
    page, other = (open_page(live_server.url) for _ in range(2))
    for each in (page, other):
        each.set_default_timeout(PATIENCE_MS)
    page.on("dialog", lambda dialog: dialog.accept())

    create_the_study(page)
    invite_staff(page, other)
    import_subjects(page)
    record_consent(page)
    upload_scans(page)
    run_the_model(page, engine, monkeypatch)
    find_nothing_of_other_centres(other)
    add_a_palsy_set(page)
    import_landmarks(page)
    qualify_the_annotators(page)
    assign_and_reassign(page)
    adjudicate_a_bias(page)
    redefine_gnathion(page)
    refile_a_scan(page)
    process_a_withdrawal(page)
    lock_and_hand_over(page, tmp_path, monkeypatch)
