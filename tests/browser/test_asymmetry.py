import io
import re

import numpy as np
from django.urls import reverse
from PIL import Image
from playwright.sync_api import expect

from landmarking.mask import load_mask
from tests.deformities import deformed_template
from tests.faces import fitted_scan


def warmth_by_side(page):
    """How far red exceeds blue at most, and blue red, on the left and the right of the picture above its legend."""
    expect(page.locator(".colour-map")).to_have_attribute("data-state", "ready", timeout=20_000)
    pixels = np.asarray(Image.open(io.BytesIO(page.locator(".colour-map .viewer-stage").screenshot())), dtype=int)
    warmth = (pixels[..., 0] - pixels[..., 2])[: int(0.8 * len(pixels))]
    middle = warmth.shape[1] // 2
    return [
        ((half > 80).sum() > 500, (half < -80).sum() > 500)
        for half in (warmth[:, : middle - 5], warmth[:, middle + 5 :])
    ]


def test_a_swelling_of_the_left_cheek_shows_warm_on_that_side_in_the_mirror_and_since_the_last_visit(cast, page_of):
    fitted_scan(cast, load_mask().vertices, visit="1")
    swollen = fitted_scan(cast, deformed_template("swelling"), visit="2")
    page = page_of(cast.coordinator_a)

    page.goto(reverse("scan", args=[swollen.pk]))
    page.get_by_role("link", name="Asymmetry and change").click()
    # The face looks at the viewer, so its left is on the picture's right.
    assert warmth_by_side(page) == [(False, True), (True, False)]

    page.get_by_label("Compare with").select_option(label="Visit 1, rest")
    expect(page.locator(".page-head")).to_contain_text(re.compile("from visit 1 to visit 2"))
    assert warmth_by_side(page) == [(False, False), (True, False)]
