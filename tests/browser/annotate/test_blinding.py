"""Every response that an annotator's browser receives, over a first turn and its repeat two weeks later."""

import json
import math
import re
from datetime import timedelta

import pytest
from django.db.models import F
from playwright.sync_api import expect

from facedb.actions import sessions
from facedb.models import Annotation, Assignment
from tests.browser.annotate.driver import Driver
from tests.sessions.work import (
    TRUTH,
    also_annotator,
    draft_of,
    face,
    hand_in,
    holds_a_point,
    model_points,
    queue,
    session_of,
)

UUIDS = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def test_no_response_holds_other_points_or_gives_the_repeat_away(cast, page_of):
    me = also_annotator(cast, cast.coordinator_a)
    scan = cast.scan(cast.subject("P-4711", diagnosis="Hemifacial microsomia"), mesh=face(), file_name="jane-doe.ply")
    model_points(cast, scan, TRUTH + 1)
    session = session_of(cast, [scan], [me, cast.annotator_a], repeat_share=1)
    hand_in(queue(cast.annotator_a)[0], TRUTH + 2)
    page, received = page_of(me), []

    def record(route):
        response = route.fetch(max_redirects=0)
        received.append((route.request.url, response.headers, response.body()))
        route.fulfill(response=response)

    def open_next():
        page.goto(f"/studies/{cast.study.pk}/queue/")
        page.get_by_role("link", name=re.compile("Start|Continue")).click()
        return Driver(page), json.loads(page.locator("#setup").text_content())["task"]

    page.context.route("**/*", record)
    tool, first = open_next()
    tool.click(TRUTH[0])
    tool.wait_until_saved()
    first_turn, received = received, []
    Assignment.objects.filter(pk=first["id"]).update(draft=draft_of(cast.protocol.names, TRUTH) | {"ruler": None})
    page.reload()
    Driver(page).press("Enter")
    tool.shows("main", "0 to do")
    assert any(holds_a_point(body, [TRUTH]) for _, _, body in received)  # the search finds their own open draft
    submitting, received = received, []

    Assignment.objects.filter(turn="repeat").update(available_at=F("available_at") - timedelta(days=14))
    tool, repeat = open_next()
    tool.click(TRUTH[0] + 3)
    tool.wait_until_saved()
    assert page.evaluate("localStorage.length") == 0
    page.context.unroute_all(behavior="wait")

    everything = [annotation.point_array for annotation in Annotation.objects.all()]
    assert len(everything) == 4  # the model's, the colleague's, their own, and the consensus
    stretches = (
        (first_turn, first, everything),
        (submitting, first, [TRUTH + 1, TRUTH + 2]),
        (received, repeat, everything),
    )
    for responses, task, secrets in stretches:
        allowed = {task["id"], str(cast.study.pk), str(me.pk), "00000000-0000-0000-0000-000000000000"}
        for url, headers, body in responses:
            if "/static/" in url:
                continue  # the same files for everyone
            assert not holds_a_point(body, secrets), url
            assert not {"etag", "last-modified", "content-disposition"} & set(headers), url
            assert "no-store" in headers["cache-control"] or url.endswith("/annotate/template/")
            whole = url.encode() + json.dumps(headers).encode() + body
            for hint in (scan.sha256, scan.preview_sha256, "P-4711", "microsomia", "jane-doe", "repeat"):
                assert hint.encode() not in whole, (hint, url)
            assert {found.decode() for found in UUIDS.findall(whole)} <= allowed, url
    assert sum("/scan/" in url for url, _, _ in first_turn + received) == 2
    assert {key for key in first if first[key] != repeat[key]} == {"id", "scan_url", "frame"}

    page.goto(f"/studies/{cast.study.pk}/queue/")
    expect(page.get_by_role("link", name="My results")).to_have_count(0)
    sessions.close_session(session, by=cast.coordinator)
    page.reload()
    page.get_by_role("link", name="My results").click()
    bias_mm = [float(text) for text in page.locator("tbody tr:first-child .number").all_inner_texts()[:3]]
    assert math.hypot(*bias_mm) == pytest.approx(math.hypot(2, 2, 2), abs=0.02)
