from django.db import migrations, models

# Until now a role-play without a persona used the current default. From now on it uses none.
STORE_DEFAULT_PERSONA = """
    UPDATE conversations_conversation AS chat SET persona_id = persona.id
    FROM characters_persona AS persona
    WHERE persona.owner_id = chat.owner_id AND persona.is_default AND chat.persona_id IS NULL
        AND EXISTS (SELECT FROM conversations_member WHERE conversation_id = chat.id)
"""


class Migration(migrations.Migration):
    dependencies = [("characters", "0001_initial"), ("conversations", "0007_closed_chats")]

    operations = [
        migrations.AlterField(
            model_name="persona",
            name="is_default",
            field=models.BooleanField(default=False, verbose_name="use in new chats with characters"),
        ),
        migrations.RunSQL(STORE_DEFAULT_PERSONA, migrations.RunSQL.noop),
    ]
