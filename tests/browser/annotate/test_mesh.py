"""The annotator's job on a 3D scan."""

import io

import numpy as np
import pytest
import trimesh
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from facedb.models import PointStatus
from landmarking.mask import load_mask
from landmarking.mesh import Mesh, Texture
from tests.browser.annotate.driver import Driver, faces, in_head, spot_on_screen, with_draft
from tests.sessions.work import (
    TRUTH,
    face,
    queue,
    session_of,
)


@pytest.mark.parametrize("pixel_ratio", [1, 2])
def test_a_click_on_a_painted_spot_stores_that_spot(cast, page_of, pixel_ratio):
    mask, (x, y) = load_mask(), (30.0, -5.0)
    skin = Image.new("RGB", (2000, 2000), (128, 128, 128))  # ten pixels a millimetre, seen from the front
    column, row = (x + 100) * 10, (100 - y) * 10
    ImageDraw.Draw(skin).ellipse([column - 10, row - 10, column + 9, row + 9], fill=(0, 255, 0))
    skin.save(png := io.BytesIO(), "PNG")
    uv = (mask.vertices[:, :2].clip(-99, 99) + 100) / 200
    texture = Texture((png.getvalue(),), uv, mask.triangles, np.zeros(len(mask.triangles), int))
    corners = mask.vertices[mask.triangles]
    weights = trimesh.triangles.points_to_barycentric(corners * [1, 1, 0], np.tile([x, y, 0], (len(corners), 1)))
    spot = max(np.einsum("tc,tcd->td", weights, corners)[(weights >= 0).all(axis=1)], key=lambda point: point[2])
    session_of(cast, faces(cast, mesh=Mesh(face().vertices, mask.triangles, texture=texture)), [cast.annotator_a])
    (turn,) = queue(cast.annotator_a)
    tool = Driver(
        page_of(cast.annotator_a, device_scale_factor=pixel_ratio, viewport={"width": 1111, "height": 701}), turn
    )
    tool.press("v")
    tool.press("1")

    errors_mm = []
    for _ in range(2):
        aim = spot_on_screen(tool, pixel_ratio)
        tool.mouse.click(*aim)
        tool.wait_until_saved()
        turn.refresh_from_db()
        errors_mm.append(np.linalg.norm(in_head(turn.draft["marks"]["ex_r"]["point"]) - spot))
        tool.press("z")
        for _ in range(3):
            tool.mouse.wheel(0, -250)
        tool.drag(aim + 60, [-45, 20])
        assert tool.ask("tool.work.values.size") == 0  # a drag places nothing
    print(f"errors at pixel ratio {pixel_ratio}, whole face and close up: {np.round(errors_mm, 3)} mm")
    assert max(errors_mm) < 0.1


def test_checking_nudging_dragging_and_undoing(cast, page_of):
    session_of(cast, faces(cast), [cast.annotator_a])
    tool = Driver(page_of(cast.annotator_a), queue(cast.annotator_a)[0])
    tool.press("v")
    tool.page.locator("#landmarks li", has_text="Pronasale").click()
    tool.press("1")
    tool.mouse.dblclick(*tool.screen(TRUTH[6]))
    assert tool.ask("tool.work.values.size") == 1
    placed = tool.point("prn")
    for pane in ("beside", "below", "section"):
        np.testing.assert_allclose(tool.screen(placed, pane), tool.middle(pane), atol=0.5)

    for key in ("ArrowRight", "Shift+ArrowUp"):
        tool.press(key)
    np.testing.assert_allclose((in_head(tool.point("prn")) - in_head(placed))[:2], [0.2, 2], atol=0.15)
    tool.press("z")
    tool.press("Control+z")
    assert (tool.point("prn") == placed).all()
    tool.press("y")
    assert (tool.point("prn") != placed).any()

    start = tool.screen(tool.point("prn"))
    tool.drag(start, [20, 0])
    np.testing.assert_allclose(tool.screen(tool.point("prn")), np.add(start, [20, 0]), atol=0.1)
    tool.press("z")  # one step undoes the whole drag
    np.testing.assert_allclose(tool.screen(tool.point("prn")), start, atol=0.1)

    # A click on the profile corrects the same point, along the outline.
    before = in_head(tool.point("prn"))
    tool.mouse.click(*tool.middle("section") - [8, 25])
    moved = in_head(tool.point("prn")) - before
    assert abs(moved[0]) < 0.5 < 4 < moved[1] < 8
    assert tool.ask("tool.work.values.size") == 1

    pictures = set()
    for shading in ("Plain", "Curvature", "Texture"):
        tool.press("t")
        tool.shows("#shading", shading)
        pictures.add(tool.picture("beside"))
    assert len(pictures) == 3

    centre = tool.screen(TRUTH[4])
    tool.page.keyboard.down("Shift")
    tool.drag(tool.middle() + 100, [30, 40])
    tool.page.keyboard.up("Shift")
    np.testing.assert_allclose(tool.screen(TRUTH[4]), np.add(centre, [30, 40]), atol=0.1)
    tool.press("?")
    tool.shows("#help", "Mark the landmark as not visible")


def test_the_keyboard_alone_does_a_scan_hides_a_point_and_rejects_the_next(cast, page_of):
    session_of(cast, faces(cast, 2), [cast.annotator_a])
    first, second = queue(cast.annotator_a)
    tool = Driver(page_of(cast.annotator_a), with_draft(first, TRUTH[:17]))
    tool.press("Enter")
    tool.shows("#prompt", "sl, pg, gn")
    for key in ("Space", "ArrowDown", "Space", "x", "Space", "Space", "Enter"):
        tool.press(key)
    tool.shows("#prompt", "(X): gn")  # a point that was started and never moved is nobody's judgement
    for key in ("ArrowUp", "Space", "Enter"):
        tool.press(key)
    tool.shows("#n-left", "1 to do")
    tool.wait_until_ready()
    first.refresh_from_db()
    assert first.annotation.status_array[17:].tolist() == [
        PointStatus.PLACED,
        PointStatus.NOT_VISIBLE,
        PointStatus.PLACED,
    ]
    assert np.linalg.norm(first.annotation.point_array - TRUTH, axis=1)[[17, 19]].max() < 12

    tool.press("u")
    tool.page.keyboard.type("The chin is cut off\n")
    tool.shows("main", "0 to do")
    second.refresh_from_db()
    assert (second.unusable_reason, second.annotation) == ("The chin is cut off", None)


def test_a_pair_picked_on_the_template_and_a_measurement_make_a_new_protocol_version(cast, page_of):
    page = page_of(cast.coordinator)
    page.goto(f"/studies/{cast.study.pk}/protocols/")
    page.get_by_role("link", name="Edit face20").click()
    expect(page.locator("#landmark-list option")).to_have_count(20)
    page.get_by_role("button", name="Add a pair").click()
    page.get_by_label("Short name").fill("chk_r")
    page.get_by_label("Label").fill("Cheek, right")
    page.get_by_role("button", name="Save as a new version").click()
    expect(page.locator("#problem")).to_contain_text("chk_r needs a place on the template")
    box = page.locator("#template").bounding_box()
    mm = min(box["width"], box["height"]) / 200  # the template is shown 200 mm across, about y = -8
    page.mouse.click(box["x"] + box["width"] / 2 - 35 * mm, box["y"] + box["height"] / 2 - 8 * mm)
    page.get_by_label("Definition").fill("The most prominent point of the cheek.")
    page.get_by_role("button", name="Add a measurement").click()
    page.get_by_label("Measurement's name").last.fill("Cheek width")
    page.get_by_label("Point a").last.select_option(label="chk_l")
    page.get_by_label("Point b").last.select_option(label="chk_r")
    page.get_by_role("button", name="Save as a new version").click()
    expect(page.locator("main")).to_contain_text("new or redefined: chk_r, chk_l")

    protocol = cast.study.protocol_versions.get(version=2).protocol
    np.testing.assert_allclose(protocol.template[20:, :2], [[-35, 0], [35, 0]], atol=0.1)
    assert (protocol.landmarks[21].label, protocol.pairs[-1]) == ("Cheek, left", ("chk_l", "chk_r"))
    assert protocol.measurements[-1].of(protocol.template, protocol.names) == pytest.approx(70, abs=0.2)
