from typing import Any

from django.db import migrations, models


def mark(apps: Any, schema_editor: Any) -> None:
    apps.get_model("facedb", "Verdict").objects.filter(scan__quality="accepted").update(is_accepted=True)


class Migration(migrations.Migration):
    dependencies = [
        ("facedb", "0011_referred_landmarks"),
    ]

    operations = [
        migrations.AddField(model_name="verdict", name="is_accepted", field=models.BooleanField(default=False)),
        migrations.RunPython(mark),
    ]
