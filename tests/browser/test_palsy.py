"""A clip in the browser: the player, the points and the plot stay on one frame, and that frame can be corrected."""

import numpy as np
from playwright.sync_api import expect

from facedb.models import Scan
from facedb.store import files
from landmarking.formats.video import preview_clip
from tests.palsy import planted

BRIGHTNESS = """video => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(video, 100, 100, 50, 50, 0, 0, 1, 1);
  return pen.getImageData(0, 0, 1, 1).data[1];
}"""


def test_a_peak_leads_to_its_own_frame_which_can_be_corrected(cast, page_of):
    clip = planted.tracked(cast, cast.subject(affected_side="left"))
    preview = preview_clip(planted.numbered_clip())
    Scan.objects.filter(pk=clip.pk).update(preview_sha256=files.put(preview.data), preview_type=preview.content_type)
    page = page_of(cast.coordinator)
    page.set_default_timeout(120_000)
    page.goto(f"/scans/{clip.pk}/motion/")
    page.wait_for_selector("#loading", state="hidden")

    page.click("[data-go-to='20']")
    page.wait_for_function("() => !document.querySelector('video').seeking")

    expect(page.locator("#position")).to_have_text("Frame 20, 0.67 s")
    assert planted.number_of(page.locator("video").evaluate(BRIGHTNESS)) == 20

    page.click("text=Annotate this frame")
    page.wait_for_selector("body[data-state=ready]")
    page.click("#landmarks li >> nth=54")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    page.wait_for_selector("#position:has-text('Frame 20, 0.67 s, corrected')")

    model, corrected = (each.point_array for each in clip.stills.get().scan.annotations.order_by("created_at"))
    assert np.flatnonzero((model != corrected).any(axis=1)).tolist() == [54] and corrected[54, 0] > model[54, 0]
