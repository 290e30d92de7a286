import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

# Changing the column's type writes the table anew in one pass. An UPDATE would take longer, and double its size.
ADD_OWNER = """
    CREATE FUNCTION pg_temp.owner_of(message bigint) RETURNS bigint LANGUAGE sql STABLE
        RETURN (SELECT owner_id FROM conversations_message WHERE id = message);
    ALTER TABLE conversations_version ADD owner_id bigint;
    ALTER TABLE conversations_version
        ALTER owner_id TYPE bigint USING pg_temp.owner_of(message_id), ALTER owner_id SET NOT NULL;
    DROP FUNCTION pg_temp.owner_of;
"""


class Migration(migrations.Migration):
    dependencies = [
        ("characters", "0001_initial"),
        ("conversations", "0004_generated_versions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterField(
            model_name="version",
            name="speaker",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="characters.character",
            ),
        ),
        migrations.RunSQL(
            ADD_OWNER,
            "ALTER TABLE conversations_version DROP owner_id",
            state_operations=[
                migrations.AddField(
                    model_name="version",
                    name="owner",
                    field=models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                )
            ],
        ),
        migrations.AddIndex(model_name="version", index=models.Index(fields=["owner"], name="version_owner")),
        migrations.AddIndex(
            model_name="version",
            index=models.Index(condition=models.Q(speaker__isnull=False), fields=["speaker"], name="version_speaker"),
        ),
        migrations.RunSQL("ANALYZE conversations_version", migrations.RunSQL.noop),
    ]
