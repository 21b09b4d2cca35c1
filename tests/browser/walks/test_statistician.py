"""The statistician's job from first sign-in to a dataset's successor, on simulated faces with a planted truth.

The numbers are the guide's.
"""

import hashlib
import io
import json
import re
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import facedb
from facedb.actions.withdrawals import erase
from facedb.models import ModelVersion, Verdict
from tests.browser.walks.steps import PATIENCE_MS, assert_accessible, follow, go_to, press
from tests.cast import PASSWORD
from tests.jobs import run_queued
from tests.sessions.work import TRIANGLE

N_SUBJECTS, DROOP_MM, LOW_MM = 16, 6, 1.5


def fill(cast):
    """Twelve have a palsy, half of them on each side. Two annotators place everyone twice. Of two models, the rough
    one fails on S00; the fine one puts nasion too low, and S05's pogonion far off.
    """
    random, names, scans = np.random.default_rng(0), cast.protocol.names, []
    rough, fine = (
        ModelVersion.objects.create(engine=name, version="1", weights_sha256=name[0] * 64, code_version="0")
        for name in ("rough", "fine")
    )
    for n in range(N_SUBJECTS):
        side = ("left", "right")[n // 2 % 2] if n < 12 else ""
        details = {"sex": ("female", "male")[n % 2], "diagnosis": "palsy" if side else "healthy", "affected_side": side}
        subject = cast.subject(f"S{n:02}", (cast.a, cast.b)[n // 4 % 2], **details)
        scans.append(scan := cast.scan(subject, device=("3dMD", "Vectra")[n // 8], mesh=TRIANGLE))
        scan.visit.age_years, scan.visit.date = 10 + 2 * n, "1987-06-05"
        scan.visit.save()
        face = cast.protocol.template + random.normal(0, 0.8, (20, 3))
        face[names.index(f"ch_{side[:1] or 'l'}"), 1] -= DROOP_MM * bool(side)
        for rater, repeat in (("R1", 1), ("R1", 2), ("R2", 1), ("R2", 2)):
            cast.annotation(scan, rater, face + random.normal(0, 0.3, face.shape), repeat=repeat)
        if n:
            cast.annotation(scan, rough, face + random.normal(0, 2, face.shape))
        else:
            Verdict.objects.create(scan=scan, model_version=rough)
        face[names.index("n"), 1] -= LOW_MM
        face[names.index("pg"), 1] += 9 * (n == 5)
        cast.annotation(scan, fine, face + random.normal(0, 0.1, face.shape))
    return scans


def test_a_statistician_goes_from_a_cohort_to_its_successor(cast, live_server, transactional_db, open_page, tmp_path):
    expect.set_options(timeout=PATIENCE_MS)
    scans, page = fill(cast), open_page(live_server.url)
    page.context.set_default_timeout(PATIENCE_MS)

    see_every_centre_but_no_face(page)
    define_a_cohort(page)
    read_the_error(page, cast, scans[5], tmp_path / "report.html")
    reliability = read_the_reliability_without_some_work(page)
    compare_two_models(page)
    take_asymmetry_apart(page)
    freeze_a_dataset(page)
    archive = export_it(page)
    reproduce_the_dashboard(page, reliability, tmp_path)
    correct_and_compare(page, cast, scans[2])
    download_it_again_until_an_erasure(page, archive, scans[4].visit.subject, cast.coordinator)
    read_the_report_without_a_network(page, tmp_path / "report.html")


def download(page, control):
    with page.expect_download() as started:
        control.click()
    return started.value.path().read_bytes()


def computed(page, words="It is up to date"):
    """The page starts its job, and reloads when that ends."""
    expect(page.locator("main progress")).to_be_visible()
    run_queued()
    expect(page.locator(".analysis-freshness")).to_contain_text(words)
    page.wait_for_load_state()


def choose(page, label, option, *words):
    """A choice on a dashboard loads it anew."""
    with page.expect_navigation():
        page.get_by_label(label, exact=True).select_option(label=option)
    computed(page, *words)


def table(page, key):
    if page.locator(f"#table-{key}").get_attribute("open") is None:
        page.locator(f"#table-{key} > summary").click()
    return pd.read_csv(io.BytesIO(download(page, page.locator(f"#table-{key} > .download"))))


def see_every_centre_but_no_face(page):
    """1"""
    page.goto("/")
    page.get_by_label("Username").fill("statistician")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    go_to(page, "Scans")
    expect(page.locator("tbody tr")).to_have_count(N_SUBJECTS)
    follow(page, "S04")
    expect(page.locator("main")).to_contain_text("only coordinators see the scan itself")
    expect(page.locator(".viewer")).to_have_count(0)
    assert "1987" not in page.locator("main").inner_text()


def define_a_cohort(page):
    """2, 3 and 4"""
    go_to(page, "Datasets")
    follow(page, "Build a cohort")
    page.get_by_label("female (8)").check()
    expect(page.locator("#size")).to_contain_text("8 subjects")
    page.get_by_label("age in years from").fill("12")
    page.keyboard.press("Tab")
    expect(page.locator(".flow")).to_contain_text("The age in years is under 12 or unknown")
    page.get_by_label("Average the annotators").check()
    expect(page.locator("#size")).to_contain_text("7 subjects, with 28 placements on 7 scans, to be averaged")
    expect(page).to_have_url(re.compile("is.sex=female"))
    expect(page.get_by_role("row", name=re.compile("^B Vectra 2 mm, declared: 2 0"))).to_be_visible()
    assert_accessible(page)


def read_the_error(page, cast, outlier, report):
    """5"""
    go_to(page, "Error")
    computed(page, f"of {N_SUBJECTS} subjects")
    expect(page.locator("#error")).to_contain_text("fine")
    error = table(page, "error").set_index("landmark")
    signed = table(page, "signed_error").set_index("landmark")
    assert error.loc["n", ["within_0.5", "within_1", "within_2"]].tolist() == [0, 0, 1]
    assert signed.loc["n", "signed_y"] == pytest.approx(-LOW_MM, abs=0.15)
    drawing = ElementTree.fromstring(download(page, page.locator("[data-figure=error_on_face] button")))
    assert drawing.tag.endswith("svg") and "Mean offset" in "".join(drawing.itertext())

    choose(page, "Centre", "B", "of 8 subjects")
    assert page.url.endswith(f"?centre={cast.b.pk}")
    expect(page.locator(".sidebar a", has_text="Reliability")).to_have_attribute("href", re.compile(str(cast.b.pk)))
    report.write_bytes(download(page, page.get_by_role("link", name="Download report")))
    page.locator("#table-outliers a[href*=landmark]").first.click()
    expect(page).to_have_url(re.compile(rf"{outlier.pk}/\?landmark=pg"))


def read_the_reliability_without_some_work(page):
    """6 and 7"""
    go_to(page, "Reliability")
    computed(page)
    expect(page.locator("#icc_forms")).to_contain_text(re.compile(r"ICC\(2,1\).*of 16 subjects", re.DOTALL))
    expect(page.locator("#table-concordance")).to_contain_text("Dahlberg")
    expect(page.locator("#table-bland_altman")).to_be_attached()
    reliability, precision = table(page, "reliability"), table(page, "measurement_precision")
    assert precision["sem_within"][:60].mean() == pytest.approx(0.3, abs=0.02)

    page.get_by_text("More filters and options").click()
    page.get_by_label("Leave out subjects").fill(", ".join(f"S{n:02}" for n in range(10)))
    choose(page, "Only their placements by", "R2")
    expect(page.locator("#icc_forms")).to_contain_text("used 12 placements on 6 scans of 6 subjects")
    expect(page.locator("#icc")).to_contain_text("44 placements on 16 scans of 16 subjects")
    follow(page, "Some data were left out.")
    expect(page.locator("#data")).to_contain_text("20 placements by R2 on S00, S01")
    go_to(page, "Overview")  # another dashboard would keep the filter
    return reliability


def compare_two_models(page):
    """8"""
    go_to(page, "Comparison")
    computed(page)
    expect(page.locator("#sources")).to_contain_text(re.compile("fine.* is more accurate than .*rough"))
    expect(page.locator("#own_repeat")).to_contain_text("an annotator's repeats lie")
    groups = table(page, "sources_by_subgroup")
    assert {"centre", "age group", "sex", "diagnosis"} <= set(groups["covariate"])
    failed = groups[groups["n_failed"] > 0].set_index("covariate")
    assert failed.loc["age group", ["subgroup", "n_failed"]].tolist() == ["0 to 17", 20]
    assert all("rough" in name for name in failed["source"])
    assert_accessible(page)


def take_asymmetry_apart(page):
    """9 and 10"""

    def mouth_corner():
        return table(page, "asymmetry").set_index("landmark").filter(like="ch_", axis=0).iloc[0]

    go_to(page, "Asymmetry")
    computed(page)
    expect(page.locator("#table-procrustes_anova")).to_contain_text("Measurement error")
    assert abs(mouth_corner()["directional_y"]) < 0.5
    choose(page, "Sides", "Affected and healthy")
    # Each corner is half the droop from its symmetric place, in 12 of 16, and the fit takes up a little.
    assert -DROOP_MM / 2 < mouth_corner()["directional_y"] < -DROOP_MM / 4


def freeze_a_dataset(page):
    """3 and 11"""
    go_to(page, "Datasets")
    follow(page, "Build a cohort")
    page.get_by_label("Name", exact=True).fill("Main")
    for label in ("R1", "R2"):
        page.get_by_label(label, exact=True).check()
    page.get_by_label(re.compile("fine.*: a model")).check()
    expect(page.locator("#size")).to_contain_text("16 subjects, with 80 placements")
    press(page, "Freeze as a dataset")
    made = re.compile(rf"face20 v1.*fine.*FaceDB {facedb.__version__}.*SHA-256\s*[0-9a-f]{{64}}", re.DOTALL)
    expect(page.locator(".facts")).to_contain_text(made)


def make(page, kind, name, table=None):
    with page.expect_response(re.compile(f"format={kind}")):
        page.get_by_label("Format").select_option(kind)
    expect(page.locator("#order .htmx-settling, #order.htmx-request, #order.htmx-settling")).to_have_count(0)
    if table:
        page.get_by_label("Table").select_option(table)
        expect(page.get_by_label("Frame")).to_have_count(0)
    press(page, "Make the file")
    return download(page, page.get_by_role("link", name=re.compile(f"^Download .*{name}$")))


def export_it(page):
    """12"""
    press(page, "Make the file")
    archive = download(page, page.get_by_role("link", name="Download Main.zip"))
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        named = {name.rpartition("/")[2]: name for name in files.namelist()}
        assert {"load.R", "load.py"} <= set(named)
        assert json.loads(files.read(named["datapackage.json"]))["resources"]

    for software in ("SPSS", "Stata", "geomorph", "MorphoJ", "Slicer"):
        expect(page.locator("select[name=format]")).to_contain_text(software)
    assert_accessible(page)
    return archive


def reproduce_the_dashboard(page, shown, folder):
    """13"""
    (folder / "long.csv").write_bytes(make(page, "csv", "-long.*csv"))
    again = pd.DataFrame(facedb.analyse("reliability", folder / "long.csv").tables["reliability"].rows)
    both = shown.merge(again, on="variable")
    assert len(both) >= 60
    np.testing.assert_allclose(both["icc_between_x"], both["icc_between_y"].astype(float), atol=0.002)


def correct_and_compare(page, cast, scan):
    """14"""
    wrong = scan.annotations.get(source__name="R1", repeat=1)
    points = wrong.point_array.copy()
    points[cast.protocol.names.index("gn")] += [3, 4, 0]
    cast.annotation(scan, "R1", points, supersedes=wrong)
    go_to(page, "Datasets")
    assert_accessible(page)
    follow(page, "Main")
    follow(page, "Freeze again")
    page.get_by_label("Name", exact=True).fill("Revised")
    page.get_by_label("female (8)").check()
    expect(page.locator("#size")).to_contain_text("8 subjects, with 40 placements")
    press(page, "Freeze as a dataset")
    measurements = pd.read_csv(io.BytesIO(make(page, "csv", "-measurements.csv", "measurements")))
    assert measurements["subject"].value_counts().to_dict() == {f"S{n:02}": 5 for n in range(0, N_SUBJECTS, 2)}
    follow(page, "Main")
    expect(page.locator("tbody tr", has_text="S02")).to_contain_text("gn")
    expect(page.locator("tbody tr", has_text="S01").first).to_contain_text("Subject")
    expect(page.locator("tbody tr", has_text="S04")).to_have_count(0)
    assert_accessible(page)


def download_it_again_until_an_erasure(page, archive, subject, coordinator):
    """15"""
    follow(page, "Main")
    assert download(page, page.get_by_role("link", name="Download Main.zip")) == archive
    expect(page.get_by_title(hashlib.sha256(archive).hexdigest())).to_be_visible()
    erase(subject, subject.pseudonym, by=coordinator)
    page.reload()
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("has been erased")
    expect(page.get_by_role("link", name=re.compile("^Download"))).to_have_count(0)
    assert_accessible(page)
    press(page, "Freeze the successor")
    expect(page.locator(".page-head")).to_contain_text("15 subjects")
    expect(page.locator("h1")).not_to_have_text("Main")


def read_the_report_without_a_network(page, report):
    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.locator("figure .js-plotly-plot")).to_have_count(page.locator("figure").count())
    assert page.locator("figure").count() > 3 and "Bonferroni" in page.locator("#methods").inner_text()
