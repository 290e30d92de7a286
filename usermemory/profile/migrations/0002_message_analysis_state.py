from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("profile", "0001_initial")]

    operations = [
        migrations.RenameModel("Reading", "MessageAnalysisState"),
        migrations.AlterField(
            "MessageAnalysisState",
            "message",
            models.OneToOneField(
                "conversations.message",
                models.CASCADE,
                primary_key=True,
                related_name="analysis_state",
                serialize=False,
            ),
        ),
    ]
