"""The annotator's job on a photograph."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from facedb.actions.protocols import adopt_protocol
from facedb.actions.scans import record_scale
from facedb.models import PointStatus
from landmarking.protocols import Protocol
from tests.browser.annotate.driver import Driver, spot_on_screen
from tests.sessions.work import PHOTO_TRUTH, model_points, photo, queue, session_of


@pytest.mark.parametrize("pixel_ratio", [1, 2])
def test_a_click_on_a_spot_of_a_turned_photograph_stores_its_pixel(cast, page_of, pixel_ratio):
    upright = Image.new("RGB", (1200, 1600), (128, 128, 128))
    ImageDraw.Draw(upright).rectangle([700 - 8, 420 - 8, 700 + 8, 420 + 8], fill=(0, 255, 0))
    exif = Image.Exif()
    exif[274] = 6  # as a phone stores a portrait
    upright.transpose(Image.Transpose.ROTATE_90).save(
        data := io.BytesIO(), "JPEG", quality=95, subsampling=0, exif=exif
    )
    session_of(cast, [photo(cast, data.getvalue())], [cast.annotator_a])
    (turn,) = queue(cast.annotator_a)
    tool = Driver(
        page_of(cast.annotator_a, device_scale_factor=pixel_ratio, viewport={"width": 1111, "height": 701}), turn
    )

    errors_px = []
    for _ in range(2):
        aim = spot_on_screen(tool, pixel_ratio)
        tool.mouse.click(*aim)
        tool.wait_until_saved()
        turn.refresh_from_db()
        errors_px.append(np.linalg.norm(np.subtract(turn.draft["marks"]["1"]["point"], [700, 420])))
        tool.press("z")
        for _ in range(4):
            tool.mouse.wheel(0, -250)
        tool.drag(aim + 60, [-45, 20])
        assert tool.ask("tool.work.values.size") == 0
    print(f"errors at pixel ratio {pixel_ratio}, whole image and close up: {np.round(errors_px, 3)} px")
    assert max(errors_px) < 0.5


def test_practice_assisted_work_an_unusable_photograph_and_a_repeat(cast, page_of):
    me, names = cast.annotator_a, ["37", "40", "43", "46", "31", "49", "55"]
    practice, assisted, blind, blurred = (photo(cast) for _ in range(4))
    full = cast.study.protocol_versions.get(name="multipie68").protocol
    rows = [full.names.index(name) for name in names]
    short = Protocol("short", full.scan_kinds, tuple(full.landmarks[row] for row in rows), ())
    version, truth = adopt_protocol(cast.study, short, by=cast.coordinator), PHOTO_TRUTH[rows]
    record_scale(practice, 0.25, "declared", by=None)
    expert = cast.annotation(practice, "Expert", truth - [0, 4], version).source
    model_points(cast, assisted, truth - [3, 0], protocol_version=version, radii95=[1, 1, 1, 1, 9, 1, 1])
    session_of(cast, [practice], [me], mode="qualification", reference=expert)
    session_of(cast, [assisted], [me], mode="assisted")
    session_of(cast, [blurred], [me])
    session_of(cast, [blind], [me], repeat_share=1, repeat_gap_days=0)
    page = page_of(me)

    def do(*steps):
        tool = Driver(page, queue(me)[0])
        for step in steps:
            tool.page.keyboard.type(step) if isinstance(step, str) else tool.place(step)
        return tool

    do(truth, "\n").shows("h1", "mean error was 1.00 mm")
    do(truth[4:5], " " * 6 + "\n").shows("h1", "My queue")
    statuses = assisted.annotations.get(source__user=me).status_array.tolist()
    assert statuses == [PointStatus.ACCEPTED] * 4 + [PointStatus.MOVED] + [PointStatus.ACCEPTED] * 2
    do("uOut of focus\n").shows("h1", "My queue")
    assert blurred.cases.get().state == "unusable"

    tool = do(truth, "\n")
    tool.shows("#count", "0 of 7")  # the repeat, as empty as the first turn was
    tool.wait_until_ready()
    tool.place(truth + 2)
    tool.press("Enter")
    tool.shows("h1", "My queue")
    first, second = (annotation.point_array for annotation in blind.annotations.order_by("repeat"))
    np.testing.assert_allclose(second - first, 2, atol=0.01)
