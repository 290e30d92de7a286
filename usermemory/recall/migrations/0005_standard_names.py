from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import migrations, models

RENAMED_FIELDS = {
    "searchindex": {"bell": "enqueue_sequence", "last_audience": "last_group_number"},
    "visibilitygroup": {"shelf": "search_index"},
    "passage": {"shelf": "search_index", "audience": "group_number", "said_at": "created_at", "whole": "passage_count"},
    "vector": {"shelf": "search_index", "audience": "group_number", "said_at": "created_at"},
    "indexjob": {"shelf": "search_index"},
}
GROUP_ARRAY = models.Func(
    "group_number", template="ARRAY[%(expressions)s]", output_field=ArrayField(models.IntegerField())
)
# Postgres keeps an index valid when its columns are renamed, so these change only in the migration state.
INDEXES = [
    ("visibilitygroup", models.Index(fields=["search_index", "conversation"], name="audience_chat")),
    ("passage", models.Index(fields=["search_index", "created_at"], name="passage_time")),
    ("passage", GinIndex(models.F("terms"), GROUP_ARRAY, fastupdate=False, name="passage_terms")),
    (
        "vector",
        models.Index(
            fields=["search_index", "embedder", "group_number"],
            include=["passage", "created_at", "position", "traits", "signs"],
            name="vector_signs",
        ),
    ),
    ("indexjob", models.Index(fields=["search_index", "stage", "id"], name="job_next")),
]


class Migration(migrations.Migration):
    dependencies = [("recall", "0004_pgvector_fields")]

    operations = [
        migrations.RenameModel("Shelf", "SearchIndex"),
        migrations.RenameModel("Audience", "VisibilityGroup"),
        migrations.RenameModel("Job", "IndexJob"),
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.RemoveIndex(model, index.name) for model, index in INDEXES]
        ),
        *(
            migrations.RenameField(model, old_name, new_name)
            for model, fields in RENAMED_FIELDS.items()
            for old_name, new_name in fields.items()
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[migrations.AddIndex(model, index) for model, index in INDEXES]
        ),
        migrations.RenameIndex("visibilitygroup", new_name="visibility_group_chat", old_name="audience_chat"),
        migrations.RemoveConstraint(
            model_name="searchindex",
            name="shelf_once",
        ),
        migrations.AlterField(
            model_name="passage",
            name="group_number",
            field=models.IntegerField(help_text="The number of its VisibilityGroup."),
        ),
        migrations.AlterField(
            model_name="searchindex",
            name="embedder",
            field=models.IntegerField(help_text="The key of the embedder that its vectors use."),
        ),
        migrations.AlterField(
            model_name="searchindex",
            name="enqueue_sequence",
            field=models.BigIntegerField(default=0, help_text="Only the task with the latest value re-enqueues."),
        ),
        migrations.AlterField(
            model_name="searchindex",
            name="has_gaps",
            field=models.BooleanField(default=False, help_text="Messages were stored while MEMORY_ENABLED was off."),
        ),
        migrations.AlterField(
            model_name="searchindex",
            name="last_group_number",
            field=models.IntegerField(default=0, help_text="Group numbers are never reused."),
        ),
        migrations.AlterField(
            model_name="searchindex",
            name="size",
            field=models.IntegerField(default=0, help_text="The passage count."),
        ),
        migrations.AlterField(
            model_name="vector",
            name="tokens",
            field=models.BinaryField(help_text="The embedder's ids of the content tokens."),
        ),
        migrations.AlterField(
            model_name="visibilitygroup",
            name="number",
            field=models.IntegerField(help_text="Sequential within its index, so that a small bitmap can hold a set."),
        ),
        migrations.AlterField(
            model_name="visibilitygroup",
            name="search_index",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=models.DO_NOTHING,
                related_name="groups",
                to="recall.searchindex",
            ),
        ),
        migrations.AlterField(
            model_name="visibilitygroup",
            name="size",
            field=models.IntegerField(default=0, help_text="The passage count. An empty group is deleted."),
        ),
        migrations.AddConstraint(
            model_name="searchindex",
            constraint=models.UniqueConstraint(fields=("owner", "kind"), name="search_index_unique"),
        ),
    ]
