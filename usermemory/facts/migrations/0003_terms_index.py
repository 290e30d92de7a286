import django.contrib.postgres.indexes
from django.db import migrations

# As `index._keys` makes them. Doing it again undoes it.
BY_ACCOUNT = """
    UPDATE facts_fact SET terms = ARRAY(SELECT term # (owner_id & 2147483647)::int FROM unnest(terms) term ORDER BY 1);
    SET CONSTRAINTS ALL IMMEDIATE;
"""


class Migration(migrations.Migration):
    dependencies = [("facts", "0002_listing_index")]

    operations = [
        migrations.RunSQL(BY_ACCOUNT, BY_ACCOUNT),
        migrations.AddIndex(
            model_name="fact",
            index=django.contrib.postgres.indexes.GinIndex(fastupdate=False, fields=["terms"], name="fact_terms"),
        ),
    ]
