import django.core.validators
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("stories", "0002_cast_edited"),
    ]

    operations = [
        migrations.AddField(
            model_name="story",
            name="open_ended",
            field=models.BooleanField(
                default=False,
                help_text="It grows as you ask for more, and no ending is planned.",
                verbose_name="the book goes on after these",
            ),
        ),
        migrations.AlterField(
            model_name="feedback",
            name="connection",
            field=models.PositiveSmallIntegerField(
                blank=True,
                help_text="From 1, distant, to 5, close.",
                null=True,
                validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(5)],
                verbose_name="connection to the characters",
            ),
        ),
        migrations.AlterField(
            model_name="feedback",
            name="pacing",
            field=models.CharField(
                blank=True, choices=[("slow", "Too slow"), ("right", "Just right"), ("fast", "Too fast")], max_length=5
            ),
        ),
        migrations.AlterField(
            model_name="feedback",
            name="tone",
            field=models.CharField(
                blank=True,
                choices=[("dark", "Too dark"), ("right", "Just right"), ("light", "Too light")],
                max_length=5,
            ),
        ),
        migrations.RunSQL("UPDATE stories_story SET open_ended = imported", migrations.RunSQL.noop),
    ]
