import csv
import io
import json

import pytest
from django.core.management import CommandError, call_command
from django.http import QueryDict

from facedb.actions.datasets import freeze
from facedb.models import Subject
from facedb.queries.cohort_criteria import Criteria
from facedb.views.cohort_form import CohortForm, builder_query
from tests.datasets.studies import fill, withdraw


def test_the_builder_describes_the_cohort_and_shows_where_points_are_missing(cast, client_of):
    fill(cast, 4)
    gappy = cast.protocol.template.copy()
    gappy[cast.protocol.names.index("sn")] = float("nan")
    cast.annotation(cast.scan("gappy", cast.b, device="<Vectra>"), points=gappy)

    page = client_of(cast.statistician).get(f"/studies/{cast.study.pk}/datasets/new/")

    rows = {(row[0], row[1]): row[2:] for row in page.context["characteristics"]["rows"]}
    # Ages are 20 and 24 at A, and 22 and 26 at B.
    assert rows["Age in years", "mean (SD)"] == ["23.0 (2.6)", "22.0 (2.8)", "24.0 (2.8)"]
    assert rows["Sex", "male"] == ["2 (40.0%)", "0", "2 (66.7%)"]
    assert [row[:6] for row in page.context["missingness"]["rows"]] == [
        ["A", "3dMD", "2", "cm, declared: 2", "0", ""],
        ["B", "3dMD", "2", "cm, declared: 2", "0", ""],
        ["B", "<Vectra>", "1", "mm, declared: 1", "1 (5.0%)", "sn: 1 (100.0%)"],
    ]
    assert b"<Vectra>" not in page.content


def test_freezing_again_opens_the_builder_on_the_same_criteria(cast):
    fill(cast, 3)
    criteria = Criteria(
        protocol_version=cast.protocol_version.pk,
        centres=[cast.a.pk],
        consent=["training"],
        where={"sex": ["female"], "ancestry": [""]},
        ranges={"bmi": [20.5, None]},
        source_kinds=["person"],
        mean=True,
    )
    dataset = freeze(cast.study, "first", criteria, by=cast.statistician)

    form = CohortForm(QueryDict(builder_query(dataset)), cast.study, cast.statistician)

    assert form.is_valid()
    assert json.dumps(form.criteria().to_dict(), sort_keys=True) == json.dumps(criteria.to_dict(), sort_keys=True)


def test_a_script_freezes_waits_for_a_large_export_and_is_told_of_a_withdrawal(cast, client_of, run_jobs, monkeypatch):
    def post(path, **body):
        return client.post(f"/api/v1/{path}/", body, content_type="application/json")

    fill(cast, 3)
    client, study = client_of(cast.statistician), str(cast.study.pk)
    monkeypatch.setattr("facedb.actions.exports.SMALL", 0)
    assert "Unknown" in post("datasets", study=study, name="x", query={"wher": {}}).json()["query"]["wher"][0]
    dataset = post("datasets", study=study, name="x", query={"ranges": {"age_years": [21, None]}, "mean": True}).json()

    export = post("exports", dataset=dataset["id"], format="csv", table="wide")
    waiting = client.get(url := export.json()["url"])
    run = post("analysis-runs", study=study, dataset=dataset["id"], analysis="icc").json()
    run_jobs()

    assert (export.status_code, waiting.status_code, waiting["Retry-After"]) == (202, 503, "2")
    rows = list(csv.DictReader(io.StringIO(client.get(url).getvalue().decode())))
    assert [(row["subject"], row["rater"]) for row in rows] == [(n, "Mean of annotators") for n in ("002", "001")]
    assert client.get(f"/api/v1/analysis-runs/{run['id']}/").json()["inputs"]["dataset_sha256"] == dataset["sha256"]
    withdraw(Subject.objects.get(pseudonym="001"))
    assert "withdrew" in client.get(url).json()["detail"]
    assert client.get(f"/api/v1/analysis-runs/{run['id']}/").status_code == 404
    page = client.get(f"/studies/{study}/datasets/{dataset['id']}/")
    assert b"Freeze the successor" in page.content
    assert b"Characteristics" not in page.content
    assert b"withdrew" in client.get(f"/studies/{study}/analyses/icc/?dataset={dataset['id']}").content
    assert post(f"datasets/{dataset['id']}/successor").json()["n_subjects"] == 1


def test_the_command_does_the_statisticians_job(cast, capsys, tmp_path):
    def dataset(*arguments, user="statistician"):
        call_command("dataset", *arguments, "--study", "Growth study", "--user", user)
        return capsys.readouterr().out

    fill(cast, 4)
    assert "The sex is not male" in dataset("preview", "--where", "sex=male", "--range", "bmi=:30")
    dataset("freeze", "all", "--shares", "1", "0", "1")
    dataset("freeze", "adults", "--range", "age_years=21:", "--like", "all")
    dataset("allow", "--covariate", "notes", user="coordinator")
    dataset("export", "adults", "--out", str(tmp_path / "wide.csv"), "--table", "wide")

    assert "secret note 3" in (tmp_path / "wide.csv").read_text()
    assert "subject removed,A,000" in dataset("compare", "all", "adults")
    assert "as it was frozen" in dataset("verify", "all")
    assert "adults" in dataset("list")
    assert (
        "of 2 subjects"
        in json.loads(dataset("analyse", "all", "icc", "--set", "subgroup=split=test", "--json"))["used"]
    )
    with pytest.raises(CommandError, match="Give --format"):
        dataset("export", "all", "--out", str(tmp_path / "table.ods"))
