import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("stories", "0006_job_state")]

    operations = [
        migrations.RenameField("story", "plans", "includes_planning"),
        migrations.RenameField("ledgerentry", "former", "previous_checksums"),
        migrations.RenameField("ledgerentry", "read_to", "parsed_offset"),
        migrations.AlterField(
            model_name="castmember",
            name="edited",
            field=models.BooleanField(
                default=False, editable=False, help_text="If set, a rebuild does not change this member."
            ),
        ),
        migrations.AlterField(
            model_name="chapter",
            name="last_deleted_version",
            field=models.PositiveIntegerField(
                default=0,
                editable=False,
                help_text="Prevents the reuse of version ids, which open pages may still post.",
            ),
        ),
        migrations.AlterField(
            model_name="chapter",
            name="pending",
            field=models.JSONField(
                default=dict, editable=False, help_text="The results of completed steps, until publication."
            ),
        ),
        migrations.AlterField(
            model_name="chapter",
            name="salt",
            field=models.UUIDField(
                default=uuid.uuid4, editable=False, help_text="Makes its thread ids unique across servers."
            ),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="corrections",
            field=models.JSONField(default=dict, help_text="The user's merge patch, which persists across rebuilds."),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="parsed_offset",
            field=models.PositiveIntegerField(
                default=0, help_text="The characters processed so far. A long chapter takes several calls."
            ),
        ),
        migrations.AlterField(
            model_name="ledgerentry",
            name="previous_checksums",
            field=models.JSONField(
                default=dict, help_text="Term checksums by thread id, so that a rebuild can reuse the ids."
            ),
        ),
    ]
