"""On healthy faces: how often each check raises a false alarm, and how much of a planted droop the map finds.

python tests/benchmarks/palsy_photos.py [N_PEOPLE]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

from analytics.palsy.expressions import SLOT
from analytics.palsy.face import IRISES
from analytics.palsy.measures import MEASURES
from analytics.palsy.sets import Sets
from analytics.palsy.values import named_values
from landmarking import landmark
from landmarking.formats.image import read_image
from landmarking.palsy.droop import MOVED, plant_droop
from landmarking.palsy.picture import photo_asymmetry

PHOTOS = Path(os.environ["FACEDB_REFERENCE_DATA"], "photos")
N_MAPS = 10


def main(n_people):
    # The Canadian faces are in no model's training, but only the London ones smile.
    groups = {
        "Canada, at rest": {"rest": sorted((PHOTOS / "canada").rglob("*.jpg"))[:n_people]},
        "London": {
            "rest": sorted((PHOTOS / "london/neutral_front").glob("*.jpg"))[:n_people],
            "large_smile": sorted((PHOTOS / "london/smiling_front").glob("*.jpg"))[:n_people],
        },
    }
    made = {}
    for title, files in groups.items():
        made[title] = sets = Sets.empty(len(files["rest"]))
        for key, paths in files.items():
            for index, path in enumerate(paths):
                found = landmark(path, "multipie68")
                sets.faces[index, SLOT[key]], sets.iris_radii[index, SLOT[key]] = (
                    found.points,
                    found.circle_radii[IRISES],
                )
        print(f"{title}, {sets.is_present.sum()} photographs. Turned: {sets.is_turned.sum()}", end="; ")
        print(f"a weaker side: {sum(map(bool, sets.weaker))} of {len(sets)}. Marked, and the 95th centile of |L - R|:")
        apart = np.abs(np.diff(sets.measures[sets.is_present]))[..., 0]
        for each, column, marked in zip(MEASURES, apart.T, sets.is_marked[sets.is_present].T, strict=True):
            print(f"  {each.label:30}{marked.mean():5.0%}{np.nanpercentile(column, 95):6.1f} {each.unit}")

    sets, paths, seconds = made["Canada, at rest"], groups["Canada, at rest"]["rest"][:N_MAPS], []
    for part, region, mm in (("brow", 0, 4), ("mouth", 3, 5)):
        shares = []
        for index, path in enumerate(paths):
            image, points, scale = read_image(path.read_bytes()), sets.completed[index, 0], sets.scales[index, 0]
            drooped, after = plant_droop(image, points, part, "left", mm)
            began = time.process_time()
            lower = [
                photo_asymmetry(*each, scale).regions[region].left_lower_mm
                for each in ((image, points), (drooped, after))
            ]
            seconds.append((time.process_time() - began) / 2)
            moved = MOVED["left"][part] if part == "brow" else [53, 54, 55]
            shares.append((lower[1] - lower[0]) / ((after - points)[moved, 1].mean() * scale))
        print(f"The map finds {np.median(shares):.0%} of a {mm} mm droop of the {part} (least {min(shares):.0%}).")
    print(f"A map takes {np.median(seconds):.2f} CPU s.")

    london, many = made["London"], Sets.empty(1000)
    excursion = [each.label for each in MEASURES].index("Commissure excursion")
    smiles = london.measures[:, SLOT["large_smile"], excursion] - london.measures[:, SLOT["rest"], excursion]
    mean, sd = np.nanmean(smiles), np.nanstd(np.diff(smiles))
    print(f"The smile's excursion is {mean:.1f} mm, and the SD of the sides' difference {sd:.1f} mm.")
    many.faces[:], many.iris_radii[:] = london.faces[0, 0], london.iris_radii[0, 0]
    began = time.process_time()
    named_values(many)
    print(f"All measures and scores of 1,000 sets of eight take {time.process_time() - began:.2f} CPU s.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
