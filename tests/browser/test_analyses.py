import re
from xml.etree import ElementTree

from django.urls import reverse
from playwright.sync_api import expect

from tests.analytics.studies import Y, moved, shifted, simulate


def test_a_statistician_goes_from_a_dashboard_to_a_figure_a_report_and_an_outliers_scan(
    cast, page_of, worker, tmp_path
):
    cohort = simulate(n_subjects=8, n_annotators=2, repeat_share=0, models=())
    cohort = moved(shifted(cohort, (cohort.scan == 5) & (cohort.source == 1), ["pg"], Y, 9))
    scans = [cast.scan(f"S{n}", (cast.a, cast.b)[n % 2]) for n in range(8)]
    for scan, source, points in zip(cohort.scan, cohort.source, cohort.points, strict=True):
        cast.annotation(scans[scan], f"R{source}", points)
    page = page_of(cast.statistician)
    expect.set_options(timeout=20_000)

    page.goto(reverse("study", args=[cast.study.pk]))
    page.get_by_role("link", name="Error", exact=True).click()
    expect(page.locator(".analysis-freshness")).to_contain_text("of 8 subjects")
    page.wait_for_load_state()
    page.get_by_label("Centre", exact=True).select_option(label="B")
    expect(page.locator(".analysis-freshness")).to_contain_text("of 4 subjects")
    assert page.url.endswith(f"?centre={cast.b.pk}")
    expect(page.get_by_role("link", name="Reliability")).to_have_attribute("href", re.compile(str(cast.b.pk)))

    page.wait_for_load_state()
    with page.expect_download() as figure:
        page.locator("[data-figure=error_on_face] button").click()
    drawing = ElementTree.parse(figure.value.path()).getroot()
    assert drawing.tag.endswith("svg") and "Mean offset" in "".join(drawing.itertext())
    with page.expect_download() as report:
        page.get_by_role("link", name="Download report").click()
    report.value.save_as(tmp_path / "report.html")

    page.locator("#table-outliers a[href*=landmark]").first.click()
    expect(page).to_have_url(re.compile(rf"{scans[5].pk}/\?landmark=pg"))

    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("figure .js-plotly-plot")).to_have_count(page.locator("figure").count())
    assert page.locator("figure").count() > 3 and "Bonferroni" in page.locator("#methods").inner_text()
