import django.contrib.postgres.fields
import django.contrib.postgres.indexes
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recall", "0002_audiences")]

    operations = [
        migrations.RemoveIndex(
            model_name="passage",
            name="passage_terms",
        ),
        migrations.RemoveIndex(
            model_name="vector",
            name="vector_signs",
        ),
        migrations.AddIndex(
            model_name="passage",
            index=django.contrib.postgres.indexes.GinIndex(
                models.F("terms"),
                models.Func(
                    "audience",
                    output_field=django.contrib.postgres.fields.ArrayField(base_field=models.IntegerField(), size=None),
                    template="ARRAY[%(expressions)s]",
                ),
                fastupdate=False,
                name="passage_terms",
            ),
        ),
        migrations.AddIndex(
            model_name="vector",
            index=models.Index(
                fields=["shelf", "embedder", "audience"],
                include=("passage", "said_at", "position", "traits", "signs"),
                name="vector_signs",
            ),
        ),
    ]
