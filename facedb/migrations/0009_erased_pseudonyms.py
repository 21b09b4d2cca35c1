from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("facedb", "0008_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="erasure",
            name="pseudonym_mark",
            field=models.CharField(blank=True, max_length=64),
        ),
    ]
