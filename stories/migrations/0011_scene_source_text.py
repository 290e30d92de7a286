from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("stories", "0010_autosave"),
    ]

    operations = [
        migrations.AddField(
            model_name="scenememory",
            name="source_text",
            field=models.TextField(default="", help_text="The chapter's words that `text` was taken from."),
        ),
    ]
