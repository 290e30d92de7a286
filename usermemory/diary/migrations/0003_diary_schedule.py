from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("diary", "0002_job_state")]

    operations = [
        migrations.RenameModel("Habit", "DiarySchedule"),
        migrations.AlterField(
            "DiarySchedule",
            "character",
            models.OneToOneField("characters.character", models.CASCADE, related_name="diary_schedule"),
        ),
    ]
