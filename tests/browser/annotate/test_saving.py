"""Nothing is lost or overwritten. Saving is the same for every kind of scan, and a photograph is the quickest."""

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from facedb.models import Annotation, Assignment
from tests.browser.annotate.driver import Driver
from tests.cast import PASSWORD
from tests.sessions.work import PHOTO_TRUTH, draft_of, photo, queue, session_of


@pytest.fixture
def turn(cast, page_of):
    session_of(cast, [photo(cast)], [cast.annotator_a])
    return queue(cast.annotator_a)[0]


@pytest.fixture
def tool(cast, page_of, turn):
    return Driver(page_of(cast.annotator_a), turn)


def saved(turn):
    turn.refresh_from_db()
    return {name: [round(value) for value in mark.get("point", [])] for name, mark in turn.draft["marks"].items()}


def test_work_survives_a_lost_network_and_a_tab_that_is_closed_meanwhile(tool, turn):
    context = tool.page.context
    context.set_offline(True)
    tool.click([100, 100])
    tool.shows("#trouble", "cannot be reached")
    context.set_offline(False)
    tool.wait_until_saved()
    assert saved(turn) == {"1": [100, 100]}

    context.set_offline(True)
    tool.click([200, 200])
    tool.shows("#saving", "Not saved")
    tool.page.close()
    context.set_offline(False)
    again = Driver(context.new_page(), turn)
    again.shows("#count", "2 of 70")
    again.wait_until_saved()
    assert saved(turn) == {"1": [100, 100], "2": [200, 200]}
    assert again.page.evaluate("localStorage.length") == 0


def test_work_survives_an_expired_login(tool, turn):
    Session.objects.all().delete()
    tool.click([100, 100])
    with tool.page.context.expect_page() as opened:
        tool.page.get_by_role("link", name="Sign in again").click()
    opened.value.get_by_label("Username").fill("annotator_a")
    opened.value.get_by_label("Password").fill(PASSWORD)
    opened.value.keyboard.press("Enter")
    tool.wait_until_saved()
    assert saved(turn) == {"1": [100, 100]}


def test_two_tabs_are_merged_and_a_clash_is_put_to_the_annotator(tool, turn):
    other = Driver(tool.page.context.new_page(), turn)
    other.place([[100, 100], [200, 200]])
    other.wait_until_saved()
    tool.click([150, 100])
    tool.shows("#clashes", "1")
    assert saved(turn) == {"1": [100, 100], "2": [200, 200]}
    tool.page.get_by_role("button", name="Keep those shown here").click()
    tool.wait_until_saved()
    assert saved(turn) == {"1": [150, 100], "2": [200, 200]}

    other.click([300, 300])
    other.wait_until_saved()
    assert saved(turn) == {"1": [150, 100], "2": [200, 200], "3": [300, 300]}


def test_answers_that_never_arrive_cause_no_clash_and_no_second_submission(cast, page_of, turn):
    draft = draft_of([str(n) for n in range(2, 69)], PHOTO_TRUTH[1:68]) | {"ruler": None}
    draft["marks"] |= {"iris_l": {"status": "hidden"}, "iris_r": {"status": "hidden"}}
    Assignment.objects.update(draft=draft)
    tool = Driver(page_of(cast.annotator_a), turn)

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    tool.page.route("**/draft/", lose_the_answer, times=1)
    tool.click(PHOTO_TRUTH[0] + 30)
    tool.shows("#saving", "Not saved")
    tool.press("z")
    tool.click(PHOTO_TRUTH[0])
    tool.wait_until_saved()
    assert saved(turn)["1"] == PHOTO_TRUTH[0].tolist()

    tool.page.route("**/submit/", lose_the_answer, times=1)
    tool.press("Enter")
    tool.shows("#prompt", "Not submitted")
    tool.press("Enter")
    expect(tool.page.locator("main")).to_contain_text("0 to do")
    assert Annotation.objects.count() == 1
