from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("staff", "0001_initial")]

    operations = [
        migrations.RenameModel("Reading", "ContentAccess"),
        migrations.RenameField("contentaccess", "what", "description"),
        migrations.AlterModelOptions(
            "contentaccess",
            {"permissions": [("read_content", "Can read other people's content")], "verbose_name": "reading"},
        ),
    ]
