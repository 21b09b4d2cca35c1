"""The annotator's job from first sign-in to their results, on simulated faces. The numbers are the guide's."""

import re

import numpy as np
import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone
from playwright.sync_api import expect

from facedb.actions import sessions
from facedb.models import Annotation, Assignment, PointStatus
from tests.browser.annotate.driver import Driver, faces, in_head, saved, with_draft
from tests.browser.walks.steps import PATIENCE_MS, assert_accessible, follow, press
from tests.cast import PASSWORD
from tests.sessions.work import (
    PHOTO_TRUTH,
    TRUTH,
    face,
    hand_in,
    model_points,
    photo,
    queue,
    scans,
    session_of,
    shifted,
)


def test_an_annotator_goes_from_practice_to_their_own_results(cast, live_server, transactional_db, open_page):
    expect.set_options(timeout=PATIENCE_MS)
    me, patient = cast.annotator_a, cast.subject("P-4711", diagnosis="Hemifacial microsomia")
    visits = [scan for visit in "123" for scan in faces(cast, subject=patient, visit=visit)]
    (example,), (doubtful,) = faces(cast), scans(cast, mesh=face())
    expert = cast.annotation(example, "Expert", shifted(gn=[3, 0, 4])).source
    model_points(cast, doubtful, shifted(pg=[0, 5, 0]), radii95=[1] * 6 + [3] + [1] * 11 + [6, 1])
    practice = session_of(cast, [example], [me], name="Practice", mode="qualification", reference=expert)
    blind = session_of(cast, visits, [me, cast.annotator_a2], name="Baseline", repeat_share=1)
    assisted = session_of(cast, [doubtful], [me], name="Corrections", mode="assisted")
    photographs = session_of(cast, [photo(cast)], [me], name="Photographs")
    session_of(cast, faces(cast), [cast.annotator_a2], name="Someone else's round")
    first, second, third = turns(me, blind)
    page = open_page(live_server.url)
    page.context.set_default_timeout(PATIENCE_MS)

    see_only_my_queue(page)
    practise(page, *turns(me, practice))
    tool = open_a_scan(page, second)
    with_draft(second, TRUTH[[*range(10), 11, 10, *range(12, 19)]], draft_version=1)  # as if from another computer
    place_twenty_points_with_twenty_clicks_and_one_key(tool, first, second)
    check_a_point_and_hide_one(tool)
    be_warned_of_swapped_corners_and_submit_once(tool, second)
    reject_a_scan(tool, third)
    amend_with_a_real_droop(page, second, cast.coordinator)
    correct_the_model(page, *turns(me, assisted))
    tool = lose_nothing(page, *turns(me, photographs))
    fit_an_iris_and_mark_a_closed_eye(tool, *turns(me, photographs))
    repeat_a_scan_without_a_hint(tool.page, first)
    hand_in(first.case.assignments.get(annotator=cast.annotator_a2, turn="first"), shifted(pg=[0, 2, 0]))
    see_my_results_once_the_round_closes(tool.page, blind, cast.coordinator)


def turns(user, session):
    return [turn for turn in queue(user) if turn.case.session == session]


def row(page, name):
    return page.get_by_role("region", name=name)


def start(page, name):
    row(page, name).get_by_role("link", name=re.compile("Start|Continue")).click()
    return Driver(page)


def is_done(page, name):
    expect(row(page, name)).to_contain_text("0 to do")


def sign_in(page):
    page.get_by_label("Username").fill("annotator_a")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")


def see_only_my_queue(page):
    """1"""
    page.goto("/")
    sign_in(page)
    expect(row(page, "Baseline")).to_contain_text("3 to do")
    expect(page.locator("body")).not_to_contain_text(re.compile("Someone else|P-4711|Subjects"))
    assert_accessible(page)


def practise(page, turn):
    """2"""
    with_draft(turn, TRUTH[:19])
    tool = start(page, "Practice")
    tool.click(TRUTH[19])
    tool.press("Enter")
    tool.shows("h1", "mean error was 0.25 mm")
    tool.shows("tbody tr:first-child", re.compile(r"Gnathion.*further back", re.DOTALL))
    assert float(page.locator("tbody .number").first.inner_text()) == pytest.approx(5, abs=0.1)
    tool.shows("main", "Passed")
    expect(page.locator(".viewer")).to_have_attribute("data-state", "ready")
    assert_accessible(page)
    follow(page, "Back to my queue")


def open_a_scan(page, following):
    """3 and 4"""
    with page.expect_response(f"**/{following.pk}/scan/"):  # prefetched before any point is placed
        tool = start(page, "Baseline")

    # The scan lies on its side, and opens upright, facing the annotator: the subject's left is on the right.
    (right_x, right_y), (left_x, left_y), (_, chin_y) = (tool.screen(TRUTH[i]) for i in (0, 1, 19))
    assert left_x - right_x > 150
    assert abs(left_y - right_y) < 40
    assert chin_y - left_y > 200
    assert tool.ask("tool.views.main.leftward") > 0.7
    assert not re.search("P-4711|microsomia", page.content())
    tool.shows("#landmark-name", "Exocanthion, right")
    tool.shows("#definition", "outer corner of the eye")
    expect(page.locator("#template canvas")).to_have_count(2)
    assert_accessible(page)
    return tool


def place_twenty_points_with_twenty_clicks_and_one_key(tool, turn, following):
    """5"""
    tool.drag(tool.middle(), [-8, 0])
    assert tool.ask("tool.work.values.size") == 0
    tool.place(TRUTH)
    # The chin was seen from below. For the last look the face is upright again.
    assert tool.screen(TRUTH[19])[1] - tool.screen(TRUTH[1])[1] > 200
    with tool.page.expect_request(lambda request: request.url.endswith(f"{following.pk}/")):
        tool.press("Enter")
    tool.shows("#n-left", "2 to do")
    tool.wait_until_ready()

    turn.refresh_from_db()
    # Every landmark was in sight from the view that the guide chose, or its click would have landed elsewhere.
    assert np.linalg.norm(turn.annotation.point_array - TRUTH, axis=1).max() < 0.1
    assert 0 < turn.seconds < PATIENCE_MS / 1000
    assert tool.page.url.endswith(f"/annotate/{following.pk}/")


def check_a_point_and_hide_one(tool):
    """6 and 7"""
    tool.shows("#count", "19 of 20")
    tool.page.locator("#landmarks li", has_text="Pronasale").click()
    for pane in ("beside", "below"):
        np.testing.assert_allclose(tool.screen(TRUTH[6], pane), tool.middle(pane), atol=0.5)
    tool.press("t")
    tool.shows("#shading", "Plain")
    tool.press("Shift+ArrowUp")
    assert in_head(tool.point("prn"))[1] - in_head(TRUTH[6])[1] > 1
    tool.press("z")
    np.testing.assert_allclose(tool.point("prn"), TRUTH[6], atol=1e-3)

    tool.page.locator("#landmarks li", has_text="Gnathion").click()
    tool.page.get_by_role("button", name="Not visible").click()
    tool.shows("#count", "20 of 20")


def be_warned_of_swapped_corners_and_submit_once(tool, turn):
    """8 and 12"""
    tool.press("Enter")
    tool.shows("#warnings", "ch_l and ch_r seem to be swapped")
    assert_accessible(tool.page)
    press(tool.page, "Swap them")
    tool.page.locator("[data-command=submit]").dblclick()
    tool.shows("#n-left", "1 to do")
    tool.wait_until_ready()
    annotation = turn.case.scan.annotations.get(source__kind="person")
    np.testing.assert_allclose(annotation.point_array[:19], TRUTH[:19], atol=1e-3)
    assert annotation.status_array[19] == PointStatus.NOT_VISIBLE


def reject_a_scan(tool, turn):
    """7"""
    tool.shows("#count", "0 of 20")
    tool.page.get_by_role("button", name="Unusable").click()
    tool.page.get_by_label("What is wrong with it?").fill("The subject moved")
    press(tool.page, "Report it and go on")
    is_done(tool.page, "Baseline")
    turn.refresh_from_db()
    assert (turn.unusable_reason, turn.annotation) == ("The subject moved", None)


def amend_with_a_real_droop(page, turn, coordinator):
    """8 and 12"""
    page.goto(f"/annotate/{turn.pk}/")
    expect(page.locator("main")).to_contain_text("A coordinator can reopen it")
    turn.refresh_from_db()
    original = turn.annotation
    sessions.reopen(turn, "The left corner droops", by=coordinator)
    page.reload()
    tool = start(page, "Baseline")
    tool.shows("#n-left", "amendment")
    tool.drag(tool.screen(TRUTH[11]), [10, 75])
    tool.press("Enter")
    tool.shows("#warnings", "ch_l lies about")
    press(page, "Submit as it is")
    is_done(page, "Baseline")
    assert in_head(Annotation.objects.get(supersedes=original).point_array)[11, 1] < in_head(TRUTH)[11, 1] - 15


def correct_the_model(page, turn):
    """9"""
    tool = start(page, "Corrections")
    tool.shows("#landmark-name", "Pogonion")
    tool.click(TRUTH[18])
    tool.shows("#landmark-name", "Pronasale")
    tool.press("Enter")
    tool.shows("#warnings", "not checked 19")
    tool.press("Escape")
    expect(page.locator("#warnings")).to_be_hidden()
    page.keyboard.type(" " * 19 + "\n")
    is_done(page, "Corrections")
    turn.refresh_from_db()
    statuses = turn.annotation.status_array.tolist()
    assert statuses == [PointStatus.ACCEPTED] * 18 + [PointStatus.MOVED, PointStatus.ACCEPTED]
    assert turn.annotation.assisted_by


def lose_nothing(page, turn):
    """11"""
    tool, context, outline = start(page, "Photographs"), page.context, PHOTO_TRUTH.round().astype(int).tolist()

    def is_saved(tool, n_points):
        tool.wait_until_saved()
        assert saved(turn) == {str(n + 1): outline[n] for n in range(n_points)}

    tool.shows("#definition", "outline of the face")
    context.set_offline(True)
    tool.click(outline[0])
    tool.shows("#trouble", "cannot be reached")
    context.set_offline(False)
    is_saved(tool, 1)

    context.set_offline(True)
    tool.click(outline[1])
    tool.shows("#saving", "Not saved")
    assert_accessible(page)
    page.close()
    context.set_offline(False)
    tool = Driver(context.new_page(), turn)
    tool.shows("#count", "2 of 70")
    is_saved(tool, 2)
    assert tool.page.evaluate("localStorage.length") == 0

    Session.objects.all().delete()
    tool.click(outline[2])
    with context.expect_page() as opened:
        tool.page.get_by_role("link", name="Sign in again").click()
    sign_in(opened.value)
    is_saved(tool, 3)

    expect(row(opened.value, "Photographs")).to_contain_text("Continue")
    other = start(opened.value, "Photographs")
    other.place([np.add(outline[3], 50), outline[4]])
    other.wait_until_saved()
    tool.click(outline[3])
    tool.shows("#clashes", "4")
    assert saved(turn)["4"] == np.add(outline[3], 50).tolist()
    press(tool.page, "Keep those shown here")
    is_saved(tool, 5)
    other.click(outline[5])
    is_saved(other, 6)
    tool.page.close()
    return other


def fit_an_iris_and_mark_a_closed_eye(tool, turn):
    """10"""
    order = list(range(68))
    order[48], order[54] = 54, 48  # the mouth corners
    corner, across = tool.screen([0, 0]), tool.screen([1, 1]) - tool.screen([0, 0])
    for point in PHOTO_TRUTH[order[6:]]:
        tool.mouse.click(*corner + across * point)
    np.testing.assert_allclose(tool.ask("tool.views.magnifier.centre"), PHOTO_TRUTH[67], atol=0.1)
    tool.press("ArrowRight")
    np.testing.assert_allclose(tool.point("68"), PHOTO_TRUTH[67] + [0.5, 0], atol=0.01)
    tool.press("z")

    tool.click(PHOTO_TRUTH[68])
    tool.shows("#prompt", "click its edge")
    tool.click(PHOTO_TRUTH[68] + [0, 30])
    tool.drag(tool.screen(PHOTO_TRUTH[68] + [0, -30]), across * [0, -10])
    tool.press("]")
    tool.shows("#landmark-name", "Iris, left")
    tool.press("x")

    pictures = {tool.picture("close-up")}
    for key in ("b", "c"):
        tool.press(key)
        pictures.add(tool.picture("close-up"))
    assert len(pictures) == 3

    tool.press("r")
    tool.place([[50, 800], [250, 800]])
    tool.page.keyboard.type("12,5\n")
    tool.shows("#prompt", "Press Enter")
    tool.press("Enter")
    tool.shows("#warnings", "55 and 49 seem to be swapped")
    press(tool.page, "Swap them")
    expect(tool.page.locator("#warnings")).to_be_hidden()
    tool.press("Enter")
    is_done(tool.page, "Photographs")

    turn = Assignment.objects.get(pk=turn.pk)
    np.testing.assert_allclose(turn.annotation.point_array[6:69], PHOTO_TRUTH[6:69], atol=0.01)
    assert turn.annotation.status_array[69] == PointStatus.NOT_VISIBLE
    np.testing.assert_allclose(np.frombuffer(turn.annotation.iris_radii, "<f4"), [40.5, np.nan], atol=0.01)
    assert turn.case.scan.scale.mm_per_unit == pytest.approx(12.5 / 200, rel=1e-4)


def repeat_a_scan_without_a_hint(page, first):
    """13"""
    repeat = first.case.assignments.filter(annotator=first.annotator, turn="repeat")
    assert (repeat.get().available_at - first.submitted_at).days == 14
    is_done(page, "Baseline")
    repeat.update(available_at=timezone.now())
    page.reload()
    expect(row(page, "Baseline")).to_contain_text("1 to do")
    tool = start(page, "Baseline")
    tool.shows("#count", "0 of 20")
    assert "repeat" not in page.content().lower()
    hand_in(repeat.get(), shifted(sl=[0, 1.5, 0]))
    page.get_by_role("link", name="Queue").first.click()


def see_my_results_once_the_round_closes(page, session, coordinator):
    """14"""
    is_done(page, "Baseline")
    expect(page.get_by_role("link", name="My results")).to_have_count(0)
    sessions.close_session(session, by=coordinator)
    page.reload()
    follow(page, "My results")
    bias, repeatability = page.locator(".page-head p").all_inner_texts()
    assert re.search(r"Pogonion: (1\.9|2\.0)\d mm .* mostly lower, on 1 scan", bias)
    assert re.search(r"Sublabiale: your two turns lie 1\.[45]\d mm apart, on 1 repeat", repeatability)
    assert_accessible(page)
