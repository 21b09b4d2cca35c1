from django.contrib.sessions.models import Session
from django.utils import timezone
from playwright.sync_api import expect

from facedb.models import Subject
from tests.browser.annotate.driver import Driver
from tests.cast import PASSWORD
from tests.sessions.work import photo, queue, session_of


def test_an_idle_sign_in_covers_the_pages_and_loses_no_work(cast, page_of):
    user = cast.coordinator_a
    user.memberships.create(study=cast.study, role="annotator", centre=cast.a)
    session_of(cast, [photo(cast)], [user])
    turn, form = queue(user)[0], page_of(user)
    form.clock.install()
    form.goto(f"/studies/{cast.study.pk}/subjects/new/")
    form.get_by_label("Pseudonym").fill("typed-before")
    tool = Driver(form.context.new_page(), turn)

    Session.objects.update(expire_date=timezone.now())
    tool.click([100, 100])
    form.clock.fast_forward("31:00")
    for page in (form, tool.page):
        expect(page.get_by_text("You are signed out")).to_be_visible()
    expect(form.locator(".shell")).to_have_css("opacity", "0")
    tool.press("Escape")
    tool.press("z")

    with form.context.expect_page() as opened:
        tool.page.get_by_role("link", name="Sign in to go on").click()
    opened.value.get_by_label("Username").fill(user.username)
    opened.value.get_by_label("Password").fill(PASSWORD)
    opened.value.keyboard.press("Enter")
    opened.value.wait_for_url("**/studies/**")
    form.clock.fast_forward("00:20")
    for page in (form, tool.page):
        expect(page.get_by_text("You are signed out")).to_be_hidden()

    tool.wait_until_saved()
    turn.refresh_from_db()
    assert [round(value) for value in turn.draft["marks"]["1"]["point"]] == [100, 100]
    with form.expect_navigation():
        form.get_by_label("Pseudonym").press("Enter")
    assert Subject.objects.filter(pseudonym="typed-before").exists()
