import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

IN_SQL = {"db_constraint": False, "db_index": False, "on_delete": django.db.models.deletion.DO_NOTHING}
VECTOR_SCOPE = {
    "audience": models.IntegerField,
    "position": models.IntegerField,
    "traits": models.IntegerField,
    "said_at": models.DateTimeField,
}
FILL = """
    INSERT INTO recall_audience (shelf_id, owner_id, conversation_id, witnesses, size, number)
    SELECT shelf_id, owner_id, conversation_id, witnesses, count(*),
        row_number() OVER (PARTITION BY shelf_id ORDER BY min(id))
    FROM recall_passage GROUP BY 1, 2, 3, 4;

    UPDATE recall_shelf shelf
    SET has_gaps = kind = 'messages', last_audience = (SELECT count(*) FROM recall_audience WHERE shelf_id = shelf.id);

    UPDATE recall_passage p SET audience = a.number FROM recall_audience a
    WHERE (a.shelf_id, coalesce(a.conversation_id, 0), a.witnesses)
        = (p.shelf_id, coalesce(p.conversation_id, 0), p.witnesses);

    UPDATE recall_vector SET (audience, position, traits, said_at) = (p.audience, p.position, p.traits, p.said_at)
    FROM recall_passage p WHERE p.id = passage_id;

    SET CONSTRAINTS ALL IMMEDIATE;
    ALTER TABLE recall_audience ADD FOREIGN KEY (shelf_id) REFERENCES recall_shelf
        ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED;
"""


class Migration(migrations.Migration):
    dependencies = [("recall", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Audience",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("shelf", models.ForeignKey("recall.shelf", related_name="audiences", **IN_SQL)),
                ("owner", models.ForeignKey(settings.AUTH_USER_MODEL, related_name="+", **IN_SQL)),
                (
                    "conversation",
                    models.ForeignKey("conversations.conversation", null=True, related_name="+", **IN_SQL),
                ),
                (
                    "number",
                    models.IntegerField(
                        help_text="Counts up on each shelf, so that a few bytes can hold a set of them."
                    ),
                ),
                ("size", models.IntegerField(default=0, help_text="How many passages it has. It goes with the last.")),
                ("witnesses", django.contrib.postgres.fields.ArrayField(models.BigIntegerField())),
            ],
        ),
        migrations.AddIndex("audience", models.Index(fields=["shelf", "conversation"], name="audience_chat")),
        migrations.AddField(
            "shelf", "last_audience", models.IntegerField(default=0, help_text="No number is given out twice.")
        ),
        migrations.AddField(
            "shelf",
            "has_gaps",
            models.BooleanField(default=False, help_text="Messages came while MEMORY_ENABLED was off."),
        ),
        migrations.AddField("passage", "audience", models.IntegerField(null=True)),
        migrations.RemoveIndex("vector", "vector_signs"),
        *(migrations.AddField("vector", name, field(null=True)) for name, field in VECTOR_SCOPE.items()),
        migrations.RunSQL(FILL),
        migrations.RemoveField("passage", "witnesses"),
        migrations.AlterField("passage", "audience", models.IntegerField(help_text="Its number on the shelf.")),
        *(migrations.AlterField("vector", name, field()) for name, field in VECTOR_SCOPE.items()),
        migrations.AddIndex(
            "vector",
            models.Index(
                fields=["shelf", "embedder"],
                include=["audience", "passage", "said_at", "position", "traits", "signs"],
                name="vector_signs",
            ),
        ),
    ]
