import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("imports", "0003_job_state")]

    operations = [
        migrations.RenameModel("ChatTrace", "ImportedChatRecord"),
        migrations.RenameModel("RowTrace", "ImportedRowRecord"),
        migrations.RenameField("import", "blanked", "redacted_members"),
        migrations.RenameField("importedchatrecord", "key_lines", "source_line_keys"),
        migrations.RenameField("importedchatrecord", "key_marks", "fallback_chat_keys"),
        migrations.RenameField("importedchatrecord", "family_line", "family_line_key"),
        migrations.RenameField("importedchatrecord", "family_mark", "fallback_family"),
        migrations.RenameField("importedchatrecord", "marks", "fallback_keys"),
        migrations.RenameField("importedchatrecord", "counts", "version_counts"),
        migrations.RenameField("importedchatrecord", "picks", "selected_indexes"),
        migrations.RenameField("importedrowrecord", "marks", "fallback_keys"),
        migrations.RenameField("importedrowrecord", "made", "is_created"),
        migrations.AlterField(
            model_name="import",
            name="file_name",
            field=models.CharField(blank=True, help_text="Cleared when the job ends.", max_length=255),
        ),
        migrations.AlterField(
            model_name="import",
            name="redacted_members",
            field=models.JSONField(default=dict, help_text="The kind of each overwritten ZIP member, by offset."),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="chat",
            field=models.BigIntegerField(help_text="A random id shared by the records of one chat."),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="fallback_chat_keys",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                default=list,
                help_text="Replace `keys` when all source lines are deleted.",
            ),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="fallback_family",
            field=models.BigIntegerField(default=0, help_text="Replaces `family` when that line is deleted."),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="fallback_keys",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                default=list,
                help_text="For each line keyed by its text, the key to use after it is deleted.",
            ),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="family_line_key",
            field=models.BigIntegerField(default=0, help_text="The line that `family` is hashed from."),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="keys",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                default=list,
                help_text="The keys that identify the chat in an export.",
            ),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="source_line_keys",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                default=list,
                help_text="For each key hashed from text, the key of the line with that text.",
            ),
        ),
        migrations.AlterField(
            model_name="importedchatrecord",
            name="versions",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(),
                default=list,
                help_text="Versions added to the messages of an earlier import.",
            ),
        ),
        migrations.AlterField(
            model_name="importedrowrecord",
            name="fallback_keys",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(), default=list, help_text="Replace `keys` when the row is deleted."
            ),
        ),
        migrations.AlterField(
            model_name="importedrowrecord",
            name="is_created",
            field=models.BooleanField(
                default=True, help_text="False if the rows already existed; undo then keeps them."
            ),
        ),
        migrations.AlterField(
            model_name="skip",
            name="character",
            field=models.ForeignKey(
                help_text="The character that `name` refers to.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="characters.character",
            ),
        ),
        migrations.AlterField(
            model_name="skip",
            name="conversation",
            field=models.ForeignKey(
                help_text="The chat that `name` refers to.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="conversations.conversation",
            ),
        ),
    ]
