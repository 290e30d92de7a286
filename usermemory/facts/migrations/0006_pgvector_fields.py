import pgvector.django.halfvec
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("facts", "0005_of_the_assistant"),
    ]

    operations = [
        migrations.AlterField(
            model_name="fact",
            name="embedding",
            field=pgvector.django.halfvec.HalfVectorField(editable=False, null=True),
        ),
    ]
