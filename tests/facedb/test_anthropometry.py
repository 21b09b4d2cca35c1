import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from django.core.files.base import ContentFile
from django.db import transaction
from django.urls import reverse

from analytics.measurements import Measurement, naming
from facedb.access.norms import usable_norms
from facedb.actions import annotations, norms, predictions
from facedb.actions.protocols import adopt_protocol
from facedb.errors import Refused
from facedb.models import Consent, Scan, Source, Visit
from facedb.queries.measurements import measure_scans
from facedb.queries.model_versions import builtin_model_version
from facedb.queries.norms import guesses, in_force
from landmarking.formats.norms_table import read_norms
from landmarking.mask import load_mask
from landmarking.mesh import Mesh
from landmarking.protocols import load_protocol
from tests.faces import PlantedEngine
from tests.sessions.work import TRIANGLE, also_annotator, model_points, session_of

# Invented.
TABLE = "measure,sex,age,mean,sd\nLabial fissure width,F,10,44,2\nLabial fissure width,F,12,48,4\n"


def with_mouth(cast, width_mm):
    points = cast.protocol.template
    points[[cast.protocol.names.index("ch_r"), cast.protocol.names.index("ch_l")], 0] = -width_mm / 2, width_mm / 2
    return points


def scanned(cast, width_mm, subject=None, age=11, visit="1", mm_per_unit=1.0, centre=None, **fields):
    subject = subject or cast.subject(centre=centre, sex="female")
    scan = cast.scan(subject, visit=visit, mm_per_unit=mm_per_unit, **fields)
    Visit.objects.filter(pk=scan.visit_id).update(age_years=age)
    cast.annotation(scan, points=with_mouth(cast, width_mm) / (mm_per_unit or 7))
    return scan


def loaded(cast, text=TABLE, mapping=None):
    draft = norms.load_table(cast.study, ContentFile(text.encode(), name="n.csv"), by=cast.statistician)
    return norms.confirm(draft, mapping or {"Mouth width": "Labial fissure width"}, by=cast.statistician)


def readings(client, scan, **query):
    answer = client.get(reverse("api-scan-measurements", args=[scan.pk]), query).json()
    return {each["name"]: each for each in answer["measurements"]}


def downloaded(client, cast):
    body = client.get(reverse("measurements-csv", args=[cast.study.pk])).getvalue().decode()
    return {row["scan"]: row for row in csv.DictReader(io.StringIO(body))}


def test_a_table_gives_z_scores_only_once_its_names_are_confirmed(cast, client_of):
    client, scan = client_of(cast.statistician), scanned(cast, 52, mm_per_unit=1000)
    table = ContentFile(TABLE.encode(), name="n.csv")
    draft = client.post(reverse("api-norms-list"), {"study": cast.study.pk, "table": table}).json()
    assert readings(client, scan)["Mouth width"]["z"] is None
    mapping = {"mapping": draft["suggested_mapping"]}
    client.post(reverse("api-norms-confirm", args=[draft["id"]]), mapping, content_type="application/json")

    mouth, row = readings(client, scan)["Mouth width"], downloaded(client, cast)[str(scan.pk)]
    # At 11 the norm is 46 ± 3.
    assert [mouth[key] for key in ("value", "z", "centile")] == pytest.approx([52, 2, 97.725], abs=1e-3)
    assert (row["Mouth width (mm)"], row["Mouth width (z)"], row["age_years"]) == ("52.0000", "2.0000", "11.0")
    assert "46.0 ± 3.0" in client.get(reverse("scan-measurements", args=[scan.pk])).text
    verbs = set(cast.study.audit_events.values_list("verb", flat=True))
    assert {"norms.loaded", "norms.confirmed", "download.measurements"} <= verbs


def test_the_matching_page_takes_both_sides_at_once_and_no_measurement_twice(cast, client_of):
    client = client_of(cast.statistician)
    table = ContentFile(f"{TABLE}Palpebral fissure length,F,10,26,2\n".encode(), name="n.csv")
    page = client.post(reverse("norms-load", args=[cast.study.pk]), {"table": table}, follow=True)
    offered, address = {field.name: field.initial for field in page.context["form"]}, page.request["PATH_INFO"]
    assert "two of the table" in client.post(address, offered | {"measure_0": "Eye fissure length, left"}).text
    client.post(address, offered)
    matched = set(usable_norms(cast.statistician).get().mapping)
    assert matched == {"Mouth width", "Eye fissure length, left", "Eye fissure length, right"}


def test_what_cannot_be_known_is_withheld_with_its_reason(cast, client_of):
    loaded(cast)
    client = client_of(cast.statistician)
    scans = {
        "The norms cover ages 10 to 12": scanned(cast, 50, age=12.1),
        "Age is not recorded": scanned(cast, 50, age=None),
        "Sex is not recorded": scanned(cast, 50, cast.subject()),
        "Norms are for faces at rest": scanned(cast, 50, expression="smile"),
        "Needs ch_l and ch_r": scanned(cast, np.nan),
        "The scan has no scale": (unscaled := scanned(cast, 44.8, mm_per_unit=None)),
    }
    rows = downloaded(client, cast)
    for note, scan in scans.items():
        mouth = readings(client, scan)["Mouth width"]
        assert (mouth["z"], mouth["note"], rows[str(scan.pk)]["Mouth width (z)"]) == (None, note, "")
    row = rows[str(unscaled.pk)]
    assert {value for heading, value in row.items() if "(mm" in heading} == {""}
    assert row["Mouth to outer eye width (ratio)"] == "0.5000"


def test_people_count_equally_and_come_after_a_consensus_and_before_the_model(cast, client_of):
    client, scan = client_of(cast.statistician), cast.scan()

    def width(**query):
        return readings(client, scan, **query)["Mouth width"]["value"]

    model = cast.annotation(scan, builtin_model_version(), with_mouth(cast, 60))
    assert width() == pytest.approx(60)
    for name, repeat, width_mm in (("R1", 1, 40), ("R1", 2, 44), ("R2", 1, 50)):
        cast.annotation(scan, name, with_mouth(cast, width_mm), repeat=repeat)
    assert (width(), width(source=model.source_id)) == pytest.approx((46, 60))
    agreed = Source.objects.create(study=cast.study, kind="consensus", name="Adjudicated")
    assisted = {"assisted_by": model.source.model_version, "by": None}
    annotations.store(annotations.build(scan, cast.protocol_version, agreed, with_mouth(cast, 47), **assisted), by=None)
    assert width() == pytest.approx(47)


def test_swapped_sides_give_no_reversed_depths(cast, client_of):
    scan = cast.scan()
    cast.annotation(scan, points=cast.protocol.template[cast.protocol.mirror_order])
    depth = readings(client_of(cast.statistician), scan)["Nasal tip depth"]
    assert depth["value"] is None
    assert "swapped" in depth["note"]


def test_swapped_sides_neither_reverse_a_deviation_nor_cancel_another_raters(cast, client_of):
    scan, points, client = cast.scan(), with_mouth(cast, 50), client_of(cast.statistician)
    points[cast.protocol.names.index("pg"), 0] += 5

    def values():
        found = readings(client, scan)
        return [found[name]["value"] for name in ("Chin deviation", "Mouth width")]

    cast.annotation(scan, "Swapped", points[cast.protocol.mirror_order])
    assert values() == [None, pytest.approx(50)]
    cast.annotation(scan, "Right", points)
    assert values() == pytest.approx([5, 50])


def test_a_name_that_fits_is_not_suggested_where_an_average_adult_would_be_unusual(cast):
    text = b"measure,age,mean,sd\nMouth width,18-40,50,4\nNose height,18-40,45,3\nChin height,0-1,12,2\n"
    draft = norms.load_table(cast.study, ContentFile(text, name="n.csv"), by=cast.statistician)
    mapping, doubts = guesses(draft, cast.protocol_version)
    assert (set(mapping), set(doubts)) == ({"Mouth width", "Chin height"}, {"Nose height"})


def test_norms_in_another_unit_are_refused(cast):
    with pytest.raises(Refused, match="column 'unit'"):
        loaded(cast, "measure,age,mean,sd\nLabial fissure width,20-30,4.9,0.4\n")


def test_a_new_measurement_needs_no_new_points_and_norms_follow_the_definition(cast, client_of):
    norm_set, scan = loaded(cast), scanned(cast, 52)
    own = (Measurement("Stoma", "distance", ("ch_l", "ch_r")), Measurement("Mouth width", "path", ("ch_l", "ch_r") * 2))
    adopt_protocol(cast.study, replace(cast.protocol, measurements=own), by=cast.coordinator)
    found = readings(client_of(cast.statistician), scan)
    assert [(each["value"], each["z"]) for each in found.values()] == [(52, 2), (156, None)]

    moved = tuple(replace(each, definition="New") if each.name == "ch_l" else each for each in cast.protocol.landmarks)
    adopt_protocol(cast.study, replace(cast.protocol, landmarks=moved), by=cast.coordinator)
    assert not in_force(norm_set).curves


def test_derived_norms_count_each_control_once_and_lapse_with_a_withdrawal(cast, client_of):
    controls = [scanned(cast, 40 + n) for n in range(1, 21)]
    scanned(cast, 90, controls[0].visit.subject, visit="2")
    scanned(cast, 90, cast.subject(sex="female", diagnosis="cleft"))
    scanned(cast, 90, cast.subject(sex="female", consent=()))
    scanned(cast, 90, centre=cast.b)
    norm_set = norms.derive(cast.study, "Ours", ["diagnosis="], [cast.a], by=cast.statistician)

    table = client_of(cast.coordinator_a).get(reverse("norms-csv", args=[norm_set.pk])).getvalue()
    mouth = next(curve for curve in read_norms("n.csv", table).curves if curve.measure == "Mouth width")
    assert (mouth.sex, mouth.means, norm_set.n_controls) == ("female", [50.5], 20)
    assert not usable_norms(cast.statistician_b)
    Consent.objects.create(subject=controls[3].visit.subject, purpose="sharing", granted=False)
    assert norm_set in usable_norms(cast.statistician)
    for spoil in (
        lambda: Scan.objects.filter(pk=controls[2].pk).update(quality="rejected"),
        lambda: norm_set.controls.remove(controls[2]),  # as an erasure does
    ):
        with transaction.atomic():
            spoil()
            assert not usable_norms(cast.statistician)
            transaction.set_rollback(True)
    Consent.objects.create(subject=controls[3].visit.subject, purpose="analysis", granted=False)
    assert not usable_norms(cast.statistician)
    assert readings(client_of(cast.coordinator), controls[3]) == {}


def test_no_measurement_of_a_scan_reaches_someone_who_annotates_it_blind(cast, client_of):
    scan = scanned(cast, 53.7, mesh=TRIANGLE)
    client = client_of(also_annotator(cast, cast.coordinator))
    routes = {"scan-measurements": scan, "api-scan-measurements": scan, "subject-report": scan.visit.subject}
    routes |= {"measurements-csv": cast.study, "api-study-measurements": cast.study, "norms": loaded(cast)}
    derived = loaded(cast)
    derived.controls.add(scan)

    def showing():
        bodies = {name: client.get(reverse(name, args=[row.pk])).getvalue() for name, row in routes.items()}
        return {name for name, body in bodies.items() if b"53.7" in body}

    assert showing() == set(routes)
    session_of(cast, [scan], [cast.coordinator])
    assert not showing()
    assert derived in usable_norms(cast.statistician)
    assert derived not in usable_norms(cast.coordinator)


def test_a_report_orders_visits_by_age_with_their_change_and_asymmetry(cast, client_of):
    loaded(cast)
    subject, mask = cast.subject(sex="female"), load_mask()
    later = scanned(cast, 58, subject, age=12, visit="follow-up")
    scanned(cast, 44, subject, age=10, visit="intake")
    scanned(cast, 70, subject, age=10, visit="intake", expression="smile")
    symmetric = PlantedEngine().predict(Mesh(mask.vertices, mask.triangles), cast.protocol)
    predictions.record(
        later, cast.protocol_version, annotations.source_of(cast.study, builtin_model_version()), symmetric
    )

    page = client_of(cast.statistician).get(reverse("subject-report", args=[subject.pk]))
    ((columns, rows),) = page.context["report"].tables
    mouth = next(row for row in rows if row.measurement.name == "Mouth width")
    assert [(each.label, each.asymmetry_mm) for each in columns] == [
        ("Visit intake", None),
        ("Visit follow-up", pytest.approx(0, abs=0.01)),
    ]
    assert ([each.z for each in mouth.readings], mouth.change) == ([0, 2.5], 14)
    assert "Mouth width (+2.5)" in page.text
    assert "<th>Date" not in page.text
    assert cast.study.audit_events.filter(verb="view.report").count() == 1


def test_the_published_table_matches_all_but_the_one_measure_that_face37_lacks(cast, reference_data):
    face37 = load_protocol("face37")
    adopt_protocol(cast.study, face37, by=cast.coordinator)
    text = (reference_data / "tables/norms.csv").read_text()
    rows = list(csv.DictReader(io.StringIO(text)))
    measures = sorted({row["measure"] for row in rows})
    mapping = naming.suggest(measures, face37.measurements)
    assert set(measures) - set(mapping.values()) == {"Bifrontal Width"}

    found = in_force(loaded(cast, text, mapping))
    for name, measure in mapping.items():
        own = [row for row in rows if (row["measure"], row["sex"]) == (measure, "M")]
        above = np.array([[float(row["mean"]) + float(row["sd"])] for row in own])
        z = found.z_scores([name], above, ["male"] * len(own), [float(row["age"]) for row in own])
        np.testing.assert_allclose(z, 1)


@pytest.mark.parametrize("names", [("Consensus", "Corrections"), ("Consensus (assisted)", "Consensus")])
def test_a_scan_is_measured_on_its_newest_consensus_or_correction_alone(cast, names):
    scan = cast.scan()
    for name, width_mm in zip(names, (60, 50), strict=True):
        points, source = cast.protocol.template.copy(), annotations.named_source(cast.study, name, "consensus", by=None)
        points[[cast.protocol.names.index(side) for side in ("ch_l", "ch_r")], 0] = width_mm / 2, -width_mm / 2
        model = model_points(cast, scan).source.model_version if "assisted" in name else None
        annotations.store(
            annotations.build(scan, cast.protocol_version, source, points, by=None, assisted_by=model), by=None
        )

    measured = measure_scans(cast.statistician, cast.study, [cast.a])

    assert measured.sources == [names[1]]
    assert measured.values[0, measured.names.index("Mouth width")] == pytest.approx(50, abs=0.01)
