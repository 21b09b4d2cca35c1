"""What the walks share: moving about as a user does, and the accessibility check."""

from axe_playwright_python.sync_playwright import Axe

from tests.running import PATIENCE_SECONDS

PATIENCE_MS = PATIENCE_SECONDS * 1000
WCAG = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"], "resultTypes": ["violations"]}


def violations(page):
    """What axe-core finds against WCAG 2.1 A and AA on the page as it now stands, a line for each element."""
    return [
        f"{rule['id']}: {node['html'][:150]} {node['failureSummary']}"
        for rule in Axe().run(page, options=WCAG).response["violations"]
        for node in rule["nodes"]
    ]


def assert_accessible(page):
    page.wait_for_load_state()
    found = violations(page)
    assert not found, "\n".join([page.url, *found])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    page.wait_for_load_state()


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def go_to(page, name):
    """Follow a link of the side bar, first opening the groups that hold it."""
    link = page.get_by_role("navigation", name="Study").get_by_role("link", name=name, exact=True, include_hidden=True)
    link.wait_for(state="attached")
    while not link.is_visible():
        link.locator("xpath=ancestor::details[not(@open)]/summary").first.click()
    link.click()
    page.wait_for_load_state()
