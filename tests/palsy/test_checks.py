"""A set that is mirrored or wrongly scaled, wherever its numbers show."""

import pytest
from django.urls import reverse

from analytics.analyses import analyses
from analytics.palsy.scores import POSITION
from facedb.queries.palsy_cohort import load_palsy_cohort
from tests.palsy import planted
from tests.palsy.test_study import rows


def test_a_mirrored_set_is_no_recovery_and_a_side_that_overacts_is_kept_and_named(cast, client_of):
    mirrored = {key: (each * [-1, 1])[planted.PROTOCOL.mirror_order] for key, each in planted.scored(0.4).items()}
    overacting = planted.scored(1) | {"large_smile": planted.face(smile=(5, 10))}
    for name, later in (("P0", mirrored), ("P1", planted.scored(0.4)), ("P2", overacting)):
        subject = cast.subject(name, affected_side="left")
        planted.photo_set(cast, subject, planted.scored(0.4), "1")
        planted.photo_set(cast, subject, later, "2")

    result = analyses()["palsy"].run(load_palsy_cohort(cast.coordinator, cast.study, [cast.a]).cohort)

    change, alerts = result.tables["palsy_change"].rows[0], result.sections[1].alerts
    assert (change["n"], change["change"]) == pytest.approx((2, (0 + 60) / 2), abs=0.01)
    assert "P0 visit 2" in alerts[0] and "P2 visit 2" in alerts[1]
    header, labels, values = result.attachments[0].sheet()
    assert [values[:, header.index(name) - labels.shape[1]].sum() for name in ("healthy_weaker", "reversed")] == [2, 1]
    client = client_of(cast.statistician)
    for name, overall in (("P0", ""), ("P2", "100.0")):
        key = cast.a.subjects.get(pseudonym=name).pk
        last = rows(client.get(reverse("subject-palsy-download", args=[key, "scores"])))[-1]
        assert (last["ratio_percent"], last["weaker_side"]) == (overall, "right") and "mirror" in last["warnings"]
        assert (
            "Visit 2: The left side is recorded" in client.get(reverse("subject-palsy", args=[key]) + "?visit=1").text
        )


def test_a_radius_given_as_the_iris_does_not_halve_the_lengths():
    sets = planted.as_sets(planted.eight())
    sets.iris_mm[0] = 5.9

    assert sets.sides[0, POSITION["large_smile"]] == pytest.approx([8, 4])
    assert sets.scale_basis(0) == "assumed" and "5.9 mm" in sets.warnings(0)[0]
