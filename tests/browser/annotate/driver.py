"""Works the annotation tool as a person does: only the aim is taken from the page's own geometry."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from facedb.models import Assignment
from tests.sessions.work import SHIFT, TRUTH, TURN, draft_of, face, model_points, scans

expect.set_options(timeout=20_000)  # without a graphics card, on a busy machine


class Driver:
    def __init__(self, page, assignment=None):
        self.page, self.mouse, self.press = page, page.mouse, page.keyboard.press
        if assignment:
            page.goto(f"/annotate/{assignment.pk}/")
        self.wait_until_ready()

    def wait_until_ready(self):
        expect(self.page.locator("body")).to_have_attribute("data-state", "ready")

    def ask(self, expression, argument=None):
        """The value of a JavaScript expression over `tool` and `arg`."""
        start = "const tool = await (await import('/static/annotate/main.js')).started"
        return self.page.evaluate(f"async (arg) => {{ {start}; return {expression} }}", argument)

    def pane(self, name="main"):
        return self.page.locator(f"[data-pane={name}]")

    def middle(self, name="main"):
        box = self.pane(name).bounding_box()
        return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])

    def screen(self, point, pane="main"):
        corner = f"tool.views.{pane}.element.getBoundingClientRect()"
        place = f"tool.views.{pane}.toScreen(arg).map((value, k) => value + {corner}[['x', 'y'][k]])"
        return np.array(self.ask(place, list(map(float, point))), float)

    def click(self, point):
        self.mouse.click(*self.screen(point))

    def place(self, points=TRUTH):
        for point in points:
            self.click(point)

    def drag(self, start, by):
        self.mouse.move(*start)
        self.mouse.down()
        self.mouse.move(*(np.array(start) + by), steps=2)
        self.mouse.up()

    def point(self, name):
        return np.array(self.ask("tool.work.pointOf(arg)", name))

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def wait_until_saved(self):
        expect(self.page.locator("#saving")).to_have_attribute("data-state", "saved")

    def picture(self, pane="main"):
        return self.pane(pane).screenshot()


def spot_on_screen(tool, pixel_ratio):
    """The centre of the green spot in the main view, from a screenshot alone."""
    red, green, blue = np.asarray(Image.open(io.BytesIO(tool.page.screenshot())).convert("RGB"), float).transpose(
        2, 0, 1
    )
    weight = np.clip(green - np.maximum(red, blue) - 30, 0, None)
    box = tool.pane().bounding_box()
    weight[:, round((box["x"] + box["width"]) * pixel_ratio) :] = 0
    assert weight.any(), "the spot is not in sight"
    rows, columns = np.indices(weight.shape) + 0.5
    return np.array([np.average(columns, weights=weight), np.average(rows, weights=weight)]) / pixel_ratio


def faces(cast, n=1, mesh=None, **options):
    made = scans(cast, n, mesh=mesh or face(), **options)
    for scan in made:
        model_points(cast, scan)
    return made


def in_head(points):
    return TURN.inv().apply(np.asarray(points) - SHIFT)


def with_draft(turn, points, **fields):
    names = turn.case.session.protocol_version.protocol.names
    Assignment.objects.filter(pk=turn.pk).update(
        draft=draft_of(names[: len(points)], points) | {"ruler": None}, **fields
    )
    return turn


def saved(turn):
    turn.refresh_from_db()
    return {name: [round(value) for value in mark.get("point", [])] for name, mark in turn.draft["marks"].items()}
