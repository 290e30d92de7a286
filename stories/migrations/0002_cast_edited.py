import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("stories", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="castmember",
            name="edited",
            field=models.BooleanField(
                default=False, editable=False, help_text="A rebuild leaves the writer's words alone."
            ),
        ),
        migrations.AlterField(
            model_name="castmember",
            name="found_in",
            field=models.ForeignKey(
                editable=False,
                help_text="The chapter that the description dates from, unless that is the story's start.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="newcomers",
                to="stories.chapter",
            ),
        ),
    ]
