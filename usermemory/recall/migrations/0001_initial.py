import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models

import usermemory.recall.models.index

# Django cascades in Python, which for these tables would mean loading every row first.
CASCADES = [
    ("recall_shelf", "owner_id", "accounts_user"),
    ("recall_passage", "shelf_id", "recall_shelf"),
    ("recall_passage", "message_id", "conversations_message"),
    ("recall_passage", "page_id", "recall_page"),
    ("recall_vector", "passage_id", "recall_passage"),
    ("recall_job", "shelf_id", "recall_shelf"),
    ("recall_job", "message_id", "conversations_message"),
    ("recall_job", "page_id", "recall_page"),
    ("recall_job", "passage_id", "recall_passage"),
]


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("conversations", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        CreateExtension("vector"),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version_id", models.BigIntegerField(null=True)),
                ("said_at", models.DateTimeField()),
                ("position", models.IntegerField(help_text="Of its message in the chat, or its own on the page.")),
                ("start", models.IntegerField()),
                ("stop", models.IntegerField()),
                ("traits", models.IntegerField(help_text="Bits of text.traits.Trait.")),
                ("whole", models.IntegerField(help_text="How many passages its message has.")),
                (
                    "witnesses",
                    django.contrib.postgres.fields.ArrayField(base_field=models.BigIntegerField(), size=None),
                ),
                ("terms", django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None)),
                (
                    "conversation",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "message",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="passages",
                        to="conversations.message",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Document",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                ("page_count", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "conversation",
                    models.ForeignKey(
                        help_text="The one chat that may use it. Without one, it belongs to the account.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="documents",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="documents",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Page",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("text", models.TextField(blank=True)),
                (
                    "forgotten",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.IntegerField(),
                        default=list,
                        help_text="Where its forgotten passages start.",
                        size=None,
                    ),
                ),
                (
                    "document",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="pages",
                        to="recall.document",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vector",
            fields=[
                (
                    "passage",
                    models.OneToOneField(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        primary_key=True,
                        related_name="vector",
                        serialize=False,
                        to="recall.passage",
                    ),
                ),
                ("embedder", models.IntegerField()),
                ("signs", usermemory.recall.models.index.LiteralField("varbit")),
                ("values", usermemory.recall.models.index.LiteralField("halfvec")),
                ("tokens", models.BinaryField(help_text="The embedder's ids of the tokens that carry meaning.")),
            ],
        ),
        migrations.AddField(
            model_name="passage",
            name="page",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="passages",
                to="recall.page",
            ),
        ),
        migrations.CreateModel(
            name="Shelf",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(choices=[("messages", "Messages"), ("documents", "Documents")], max_length=9),
                ),
                ("size", models.IntegerField(default=0, help_text="How many passages it holds.")),
                (
                    "embedder",
                    models.IntegerField(help_text="The embedder whose vectors its passages have or wait for."),
                ),
                (
                    "bell",
                    models.BigIntegerField(default=0, help_text="Counts the rings. Only the newest one rings again."),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="passage",
            name="shelf",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="passages",
                to="recall.shelf",
            ),
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "stage",
                    models.SmallIntegerField(
                        choices=[(0, "Live Terms"), (1, "Live Vector"), (2, "Terms"), (3, "Vector")]
                    ),
                ),
                ("attempts", models.SmallIntegerField(default=0)),
                (
                    "message",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="conversations.message",
                    ),
                ),
                (
                    "page",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="jobs",
                        to="recall.page",
                    ),
                ),
                (
                    "passage",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="recall.passage",
                    ),
                ),
                (
                    "shelf",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="jobs",
                        to="recall.shelf",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="page",
            constraint=models.UniqueConstraint(fields=("document", "number"), name="page_number"),
        ),
        migrations.AddField(
            model_name="vector",
            name="shelf",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="recall.shelf",
            ),
        ),
        migrations.AddConstraint(
            model_name="shelf",
            constraint=models.UniqueConstraint(fields=("owner", "kind"), name="shelf_once"),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(fields=["shelf", "said_at"], name="passage_time"),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(
                condition=models.Q(("message__isnull", False)), fields=["message"], name="passage_message"
            ),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(condition=models.Q(("page__isnull", False)), fields=["page"], name="passage_page"),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=models.Index(
                condition=models.Q(("page__isnull", True), ("start", 0)),
                fields=["conversation", "position"],
                name="passage_neighbours",
            ),
        ),
        migrations.AddIndex(
            model_name="passage",
            index=django.contrib.postgres.indexes.GinIndex(fastupdate=False, fields=["terms"], name="passage_terms"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["shelf", "stage", "id"], name="job_next"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("message__isnull", False)), fields=["message"], name="job_message"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("page__isnull", False)), fields=["page"], name="job_page"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(condition=models.Q(("passage__isnull", False)), fields=["passage"], name="job_passage"),
        ),
        migrations.AddIndex(
            model_name="vector",
            index=models.Index(fields=["shelf", "embedder"], include=("passage", "signs"), name="vector_signs"),
        ),
        migrations.RunSQL(
            [
                f"ALTER TABLE {table} ADD FOREIGN KEY ({column}) REFERENCES {parent} ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED"
                for table, column, parent in CASCADES
            ],
            migrations.RunSQL.noop,
        ),
        # Search reads signs from the index alone only where a vacuum has been, so do not wait for a fifth to be new.
        migrations.RunSQL(
            "ALTER TABLE recall_vector SET (autovacuum_vacuum_insert_scale_factor = 0.01, autovacuum_vacuum_scale_factor = 0.01)",
            migrations.RunSQL.noop,
        ),
    ]
