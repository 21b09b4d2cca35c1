"""Nothing is lost or overwritten. Saving is the same for every kind of scan, and a photograph is the quickest."""

import pytest
from playwright.sync_api import expect

from facedb.models import Annotation, Assignment
from tests.browser.annotate.driver import Driver, saved
from tests.sessions.work import PHOTO_TRUTH, draft_of, photo, queue, session_of


@pytest.fixture
def turn(cast, page_of):
    session_of(cast, [photo(cast)], [cast.annotator_a])
    return queue(cast.annotator_a)[0]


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
