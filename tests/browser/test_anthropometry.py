from django.urls import reverse
from playwright.sync_api import expect

from tests.facedb.test_anthropometry import TABLE, scanned


def test_a_statistician_goes_from_a_table_of_norms_to_a_subjects_growth_chart_on_paper(cast, page_of):
    subject = scanned(cast, 44, age=10).visit.subject
    scanned(cast, 58, subject, age=12, visit="2")
    page = page_of(cast.statistician)

    page.goto(reverse("norms-load", args=[cast.study.pk]))
    page.get_by_label("Table").set_input_files({"name": "n.csv", "mimeType": "text/csv", "buffer": TABLE.encode()})
    page.get_by_role("button", name="Read the table").click()
    expect(page.get_by_label("Labial fissure width")).to_have_value("Mouth width", timeout=20_000)
    page.get_by_role("button", name="Confirm").click()
    page.wait_for_url("**/norms/*/")

    page.goto(reverse("subject-report", args=[subject.pk]))
    page.emulate_media(media="print")
    expect(page.get_by_role("img", name="Mouth width").locator(".point")).to_have_count(2, timeout=20_000)
    expect(page.locator("td.unusual")).to_have_text("+2.5")
    expect(page.locator(".sidebar:visible, button:visible, select:visible")).to_have_count(0)
