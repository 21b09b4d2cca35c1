import io
import json
import re
from unittest import mock

import pytest
import xlsxwriter
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from facedb.actions import subject_import
from facedb.actions.subjects import record_consent
from facedb.errors import Refused
from facedb.intake.subject_plan import SubjectChoices
from facedb.models import Annotation, AuditEvent, Subject, UploadFile, Visit
from facedb.queries.subjects import with_consent
from tests.jobs import run_queued

DICTIONARY = """\
"Variable / Field Name","Form Name","Field Type","Field Label","Choices, Calculations, OR Slider Labels",Identifier?
part_no,enrolment,text,Participant number,,
full_name,enrolment,text,Name,,y
born,enrolment,text,Date of birth,,y
gndr,enrolment,radio,<b>Sex</b>,"1, Male | 2, Female",
history,enrolment,checkbox,History,"1, Cleft, repaired | -9, Trauma",
consent,enrolment,checkbox,Consent given for,"1, Analysis | 2, Sharing",
seen,clinic,text,Visit date,,
weight,clinic,text,Weight,,
"""
RAW = """\
part_no,redcap_event_name,redcap_repeat_instrument,redcap_repeat_instance,redcap_data_access_group,full_name,born,gndr,\
history___1,history____9,consent___1,consent___2,enrolment_complete,seen,weight,clinic_complete
001,baseline_arm_1,,,a,Ann Lee,1990-01-01,2,1,1,1,0,2,2020-01-01,60.5,2
001,follow_up_arm_1,,,a,,,,,,,,,,,
001,follow_up_arm_1,Clinic,1.0,a,,,,,,,,,2020-07-02,61,2
001,follow_up_arm_1,clinic,2,a,,,,,,,,,2021-01-01,62,2
001,baseline_arm_1,,,b,Bo Li,2010-01-01,1,0,0,0,0,0,,,0
"""
LABELLED = """\
Participant number,Event Name,Repeat Instrument,Repeat Instance,Data Access Group,Name,Date of birth,Sex,\
"History (choice=Cleft, repaired)",History (choice=Trauma),Consent given for (choice=Analysis),\
Consent given for (choice=Sharing),Complete?,Visit date,Weight,Complete?
001,Baseline (Arm 1: Palsy),,,A,Ann Lee,1990-01-01,Female,Checked,Checked,Checked,Unchecked,Complete,2020-01-01,60.5,Complete
001,Follow up (Arm 1: Palsy),,,A,,,,,,,,,,,
001,Follow up (Arm 1: Palsy),Clinic,1,A,,,,,,,,,2020-07-02,61,Complete
001,Follow up (Arm 1: Palsy),Clinic,2,A,,,,,,,,,2021-01-01,62,Complete
001,Baseline (Arm 1: Palsy),,,B,Bo Li,2010-01-01,Male,Unchecked,Unchecked,Unchecked,Unchecked,Incomplete,,,Incomplete
"""  # noqa: E501


@pytest.fixture
def run(cast):
    def imported(table, dictionary=None, by=cast.coordinator, **choices):
        file = ContentFile(table if isinstance(table, bytes) else table.encode(), name="subjects.csv")
        dictionary = dictionary and ContentFile(dictionary.encode(), name="dictionary.csv")
        plan = subject_import.plan_file(cast.a, file, dictionary, SubjectChoices(**choices), by=by)
        with subject_import.prepared(plan) as publish:
            publish()
        return plan.report()

    return imported


def consents(*columns):
    return set(with_consent(Subject.objects.all()).values_list(*columns))


@pytest.mark.parametrize(
    ("table", "dictionary"),
    [(RAW, DICTIONARY), (re.sub("_{3,}", "_", RAW), DICTIONARY), (LABELLED, None)],
    ids=["raw", "tidied", "labelled"],
)
def test_a_redcap_export_gives_the_same_study_raw_or_labelled_and_again_changes_nothing(run, table, dictionary):
    columns = {"history": "new", "Weight": "new"}
    run(table, dictionary, columns=columns)

    assert consents("centre__name", "pseudonym", "sex", "consent_analysis", "consent_sharing") == {
        ("A", "001", "female", True, None),
        ("B", "001", "male", None, None),
    }
    assert Subject.objects.get(sex="female").covariates == {"history": "Cleft, repaired; Trauma"}
    assert [(v.label, v.age_years, v.covariates) for v in Visit.objects.order_by("date")] == [
        ("baseline", 30.0, {"weight": 60.5}),
        ("follow_up", 30.5, {"weight": 61}),
        ("follow_up_2", 31.0, {"weight": 62}),
    ]
    n_events = AuditEvent.objects.count()
    run(table, dictionary, columns=columns)
    assert AuditEvent.objects.count() == n_events


def test_codes_are_never_guessed_and_an_identifier_cannot_become_a_covariate(run):
    with pytest.raises(Refused, match="row 2: gndr '2' is not one of female, male"):
        run(RAW, columns={"gndr": "sex"})
    with pytest.raises(Refused, match="marks full_name as an identifier"):
        run(RAW, DICTIONARY, columns={"full_name": "new"})
    with pytest.raises(Refused, match="marks part_no as an identifier"):
        run(RAW, DICTIONARY.replace("number,,", "number,,y"))

    run(RAW, columns={"gndr": "sex"}, values={"gndr": {"1": "male", "2": "female"}})
    assert Subject.objects.get(centre__name="A").sex == "female"


def test_every_bad_row_is_listed_and_nothing_is_stored(cast, run):
    rows = [
        "1,A,f,30,yes",
        "1,A,m,30,",
        ",A,f,3,",
        "3,B,f,3,",
        "4,A,f,300,",
        "5,A,f,3,maybe",
        "Total,A,,31,",
        "7,A,f,9,",
    ]
    with pytest.raises(Refused) as refusal:
        run("\n".join(["subject,centre,sex,age,consent_analysis", *rows]), by=cast.coordinator_a)

    causes = ["but row 2 as female", "no subject", "'B' is not one of yours", "not an age", "yes, no", "summary"]
    for row, (line, cause) in enumerate(zip(str(refusal.value).splitlines()[1:], causes, strict=True), start=3):
        assert line.startswith(f"row {row}:") and cause in line
    assert not Subject.objects.exists()


def test_a_workbook_with_a_title_keeps_its_zeros_and_an_open_date_is_asked_about(run):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["Our patients"], [], ["Subject ID", "DATE"], ["007", "03/04/2020"]]):
            sheet.write_row(row, 0, cells)
    with pytest.raises(Refused, match="day or the month first"):
        run(data.getvalue())

    run(data.getvalue(), date_order="mdy")
    assert str(Visit.objects.get(subject__pseudonym="007").date) == "2020-03-04"


def test_the_record_is_overruled_only_on_request_and_a_blank_erases_nothing(cast, run):
    cast.scan(cast.subject("1", sex="male", diagnosis="palsy"), visit="before")
    table = "subject,sex,diagnosis,age\n1,f,,40\n"
    with pytest.raises(Refused, match="already male"):
        run(table)

    assert run(table, replace=True)["n_replaced_values"] == 1
    assert Visit.objects.values_list("subject__sex", "subject__diagnosis", "label", "age_years").get() == (
        *("female", "palsy", "before", 40),
    )


def test_a_table_can_withdraw_consent_but_never_overrules_a_withdrawal(cast, run):
    cast.subject("stays"), cast.subject("leaves")
    record_consent(Subject.objects.filter(pk=cast.subject("left").pk), ["analysis"], False, by=cast.coordinator)

    report = run("subject,purpose,consent\nstays,analysis,\nleaves,analysis,no\nleft,analysis,yes\nnew,Training,1\n")

    assert report["n_kept_withdrawn"] == 1
    assert consents("pseudonym", "consent_analysis", "consent_training") == {
        ("stays", True, None),
        ("leaves", False, None),
        ("left", False, None),
        ("new", None, True),
    }


def test_the_page_maps_columns_and_codes_and_keeps_no_copy_of_the_table(cast, client):
    client.force_login(cast.coordinator)
    file = SimpleUploadedFile("t.csv", b"Nr,Name,Geschlecht\n007,Ann Lee,w\n")
    url = client.post(f"/studies/{cast.study.pk}/import-subjects/", {"centre": cast.a.pk, "table": file}).url
    assert "which column holds the subject" in client.get(url).text

    mapped = {"column_0": "subject", "column_1": "", "column_2": "sex", "import": "1"}
    assert "w means" in client.post(url, mapped).text
    assert client.post(url, mapped | {"coded_2": "sex", "code_2": "w", "meaning_2": "female"}).status_code == 302
    run_queued()
    assert Subject.objects.values_list("pseudonym", "sex", "covariates").get() == ("007", "female", {})
    assert not UploadFile.objects.exists()


def test_the_api_gives_a_dry_run_and_then_imports(cast, client):
    client.force_login(cast.coordinator)

    def post(**more):
        files = {"table": ("t.csv", RAW), "dictionary": ("d.csv", DICTIONARY)}
        sent = {key: SimpleUploadedFile(name, text.encode()) for key, (name, text) in files.items()}
        columns = json.dumps({"weight": "new:number:visit"})
        return client.post("/api/v1/uploads/subjects/", {"centre": cast.a.pk, "columns": columns, **sent, **more})

    assert post(dry_run=True).json()["n_new_visits"] == 3 and not Subject.objects.exists()
    assert post().status_code == 202
    run_queued()
    assert Visit.objects.get(label="baseline").covariates == {"weight": 60.5}


def test_the_commands_import_a_table_and_then_a_folder_of_landmark_files(cast, tmp_path):
    (folder := tmp_path / ".old/AB").mkdir(parents=True)
    (folder / "007.txt").write_text("Nasion 1 2 3\nsn 4 5 6\n")
    (table := tmp_path / "t.csv").write_text("Nr;G\n007;2\n")
    where = ["--study", cast.study.name, "--user", "coordinator_a"]

    with mock.patch("facedb.management.studies.migrate"):
        call_command("import_subjects", table, *where, "--column=Nr=subject", "--column=G=sex", "--value=G:2=f")
        call_command("import_landmarks", folder.parent, *where, "--accept-names", "--pattern={rater}/{subject}")

    made = Annotation.objects.get(source__name="AB", scan__visit__subject__sex="female")
    assert list(made.point_array[cast.protocol.names.index("n")]) == [1, 2, 3]


def test_a_date_in_the_visit_column_is_the_visits_date_and_not_its_label(run):
    for _ in range(2):
        run("subject,visit,age\n1,2020-04-13,8\n1,2021-06-30,9\n")

    visits = Visit.objects.order_by("label")
    assert [(v.label, str(v.date), v.age_years) for v in visits] == [("1", "2020-04-13", 8), ("2", "2021-06-30", 9)]
    with pytest.raises(Refused, match=r"row 2: .* looks like a date"):
        run("subject,visit\n1,03/04/2020\n")


@pytest.mark.parametrize(("heading", "other"), [("consent_1", "age"), ("consent_analysis", "enrolment_complete")])
def test_a_0_that_may_be_an_unticked_box_is_asked_about_and_never_taken_for_a_refusal(run, heading, other):
    table, columns = f"record_id,{heading},{other}\n1,1,2\n2,0.0,2\n", {heading: "consent_analysis"}
    with pytest.raises(Refused, match="may be a REDCap checkbox"):
        run(table, columns=columns)

    run(table, columns=columns, values={heading: {"0": "unticked"}})
    assert consents("pseudonym", "consent_analysis") == {("1", True), ("2", None)}
    run(table, columns=columns, values={heading: {"0": "no"}})
    assert consents("pseudonym", "consent_analysis") == {("1", True), ("2", False)}


def test_a_blank_centre_is_never_guessed_where_the_column_names_another(cast, run):
    for centre in (cast.a, cast.b):
        cast.subject("002", centre)
    for rest in ("", "A,002,\n"):  # a merged cell leaves the rows below it blank
        with pytest.raises(Refused, match="row 3: has no centre"):
            run(f"centre,subject,withdrawn\nB,001,no\n,002,yes\n{rest}")

    run("centre,subject,visit\nB,003,m0\nA,004,m0\n,003,m6\n")
    run("centre,subject\nA,005\n,006\n")
    assert {*cast.b.subjects.values_list("pseudonym", flat=True)} == {"002", "003"}
