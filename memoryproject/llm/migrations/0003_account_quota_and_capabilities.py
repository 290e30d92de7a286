import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("llm", "0002_imported_usage"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RenameModel(old_name="Allowance", new_name="AccountQuota"),
        migrations.AlterModelOptions(name="accountquota", options={"verbose_name": "allowance"}),
        migrations.AlterField(
            model_name="accountquota",
            name="owner",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="quota",
                serialize=False,
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="listedmodel",
            name="reported_capabilities",
            field=models.JSONField(default=dict, editable=False),
        ),
    ]
