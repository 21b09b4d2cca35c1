from typing import Any

from django.db import migrations, models


def keep_pending_disputes(apps: Any, schema_editor: Any) -> None:
    """Nothing tells a coordinator's dispute from the annotators', so all of them stay until they are adjudicated."""
    cases = apps.get_model("facedb", "Case").objects.using(schema_editor.connection.alias)
    cases.filter(state="disputed").update(referred=models.F("disputed"))


class Migration(migrations.Migration):
    dependencies = [
        ("facedb", "0010_scorer_promotions"),
    ]

    operations = [
        migrations.RemoveConstraint(model_name="case", name="case_state_known"),
        migrations.AddField(model_name="case", name="referred", field=models.JSONField(default=list)),
        migrations.AddField(model_name="case", name="finished_at", field=models.DateTimeField(blank=True, null=True)),
        migrations.AlterField(
            model_name="case",
            name="state",
            field=models.CharField(
                choices=[
                    ("open", "In progress"),
                    ("done", "Done"),
                    ("disputed", "To adjudicate"),
                    ("adjudicated", "Adjudicated"),
                    ("superseded", "Superseded"),
                    ("unusable", "Reported unusable"),
                    ("lapsed", "Not done"),
                ],
                default="open",
                max_length=20,
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("state__in", ["open", "done", "disputed", "adjudicated", "superseded", "unusable", "lapsed"])
                ),
                name="case_state_known",
            ),
        ),
        migrations.RunPython(keep_pending_disputes, migrations.RunPython.noop),
    ]
