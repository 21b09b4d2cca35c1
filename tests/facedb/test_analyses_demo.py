from analytics.analyses import analyses
from facedb.demo import simulation
from landmarking.cohorts import read_cohort
from landmarking.protocols import load_protocol


def test_the_demos_planted_bias_is_found_and_nothing_else():
    protocol = load_protocol("face20")
    people = [simulation.person(seed, "ABC"[seed % 3], protocol) for seed in range(36)]
    cohort = read_cohort("demo.csv", simulation.landmark_table(people, protocol), with_face=False)

    annotator, centre = analyses()["bias"].run(cohort).alerts

    assert "Simulated annotator C places" in annotator and centre.startswith("At centre C")
    for alert in (annotator, centre):
        assert (alert.count("subalare"), alert.count("mm lower"), alert.count(" mm ")) == (2, 2, 2)
