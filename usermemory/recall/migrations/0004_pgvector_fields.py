import pgvector.django.halfvec
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("recall", "0003_audience_in_indexes"),
    ]

    operations = [
        migrations.AlterField(
            model_name="vector",
            name="values",
            field=pgvector.django.halfvec.HalfVectorField(),
        ),
    ]
