from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_sessions")]

    operations = [
        migrations.RenameModel("Receipt", "ErasureReceipt"),
        migrations.AlterModelOptions("erasurereceipt", {"verbose_name": "receipt"}),
        migrations.RenameField("erasurereceipt", "asked_by", "requested_by"),
        migrations.RenameField("erasurereceipt", "rows", "row_counts"),
        migrations.RenameField("erasurereceipt", "files", "file_count"),
        migrations.AlterField(
            "erasurereceipt", "row_counts", models.JSONField(help_text="The number of deleted rows by table.")
        ),
        migrations.AlterField(
            "erasurereceipt", "file_count", models.PositiveIntegerField(help_text="The number of deleted uploads.")
        ),
    ]
