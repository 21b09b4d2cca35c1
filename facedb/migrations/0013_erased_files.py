from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("facedb", "0012_accepted_verdicts"),
    ]

    operations = [
        migrations.AddField(model_name="erasure", name="file_marks", field=models.JSONField(default=list)),
    ]
