import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("characters", "0001_initial"),
        ("conversations", "0007_closed_chats"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Withdrawal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "offsets",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(),
                        help_text="The start and end of each revealing part of the version.",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="conversation",
            name="include_memory",
            field=models.BooleanField(
                db_default=True, default=True, help_text="False makes new turns neither read nor feed memory."
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="dependencies",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                help_text="A key for each source of the memories in its prompt.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="edited",
            field=models.BooleanField(
                db_default=False, default=False, help_text="The user made it by editing another."
            ),
        ),
        migrations.AddField(
            model_name="version",
            name="withdrawn",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="It has a withdrawal. While it streams: some text was removed since it began.",
            ),
        ),
        migrations.AlterField(
            model_name="conversation",
            name="remembers",
            field=models.BooleanField(default=True, help_text="False hides the whole chat from memory."),
        ),
        migrations.AlterField(
            model_name="version",
            name="forgotten",
            field=models.BooleanField(
                default=False,
                help_text="It was written with memory off, or a copy was forgotten. Other versions are spared.",
            ),
        ),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(
                condition=models.Q(("dependencies", None), ("generation__isnull", False)),
                fields=["owner"],
                name="version_unresolved",
            ),
        ),
        migrations.AddIndex(
            model_name="version",
            index=django.contrib.postgres.indexes.GinIndex(
                condition=models.Q(("dependencies__isnull", False)),
                fastupdate=False,
                fields=["dependencies"],
                name="version_dependencies",
            ),
        ),
        migrations.AddField(
            model_name="withdrawal",
            name="cause_conversation",
            field=models.ForeignKey(
                help_text="Reopening it ends the withdrawal.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="conversations.conversation",
            ),
        ),
        migrations.AddField(
            model_name="withdrawal",
            name="cause_message",
            field=models.ForeignKey(
                help_text="Its return to memory ends the withdrawal.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="conversations.message",
            ),
        ),
        migrations.AddField(
            model_name="withdrawal",
            name="version",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="withdrawals", to="conversations.version"
            ),
        ),
    ]
