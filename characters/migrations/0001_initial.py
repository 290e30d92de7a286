import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import characters.models.cards


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Character",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                (
                    "nickname",
                    models.CharField(blank=True, help_text="Stands for {{char}} in place of the name.", max_length=200),
                ),
                (
                    "knows_user",
                    models.BooleanField(
                        default=False,
                        help_text="In one-to-one chats, it shares the assistant's memory of you and adds to your profile.",
                        verbose_name="knows the real me",
                    ),
                ),
                ("description", models.TextField(blank=True)),
                ("personality", models.TextField(blank=True)),
                ("scenario", models.TextField(blank=True)),
                ("first_mes", models.TextField(blank=True, verbose_name="greeting")),
                (
                    "alternate_greetings",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(blank=True), blank=True, default=list, size=None
                    ),
                ),
                (
                    "group_only_greetings",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(blank=True), blank=True, default=list, size=None
                    ),
                ),
                (
                    "mes_example",
                    models.TextField(
                        blank=True, help_text="Left out when space runs short.", verbose_name="example dialogue"
                    ),
                ),
                (
                    "system_prompt",
                    models.TextField(
                        blank=True, help_text="Replaces the preset's main prompt. {{original}} brings that back."
                    ),
                ),
                (
                    "post_history_instructions",
                    models.TextField(
                        blank=True,
                        help_text="Follows the chat. {{original}} brings back the preset's.",
                        verbose_name="post-history instructions",
                    ),
                ),
                (
                    "depth_prompt",
                    models.TextField(blank=True, help_text="A reminder that stays near the end of the chat."),
                ),
                ("depth_prompt_depth", models.PositiveIntegerField(default=4, verbose_name="messages from the end")),
                (
                    "depth_prompt_role",
                    models.CharField(
                        choices=[("system", "System"), ("user", "User"), ("assistant", "Assistant")],
                        default="system",
                        max_length=9,
                        verbose_name="sent as",
                    ),
                ),
                (
                    "talkativeness",
                    models.FloatField(
                        default=0.5,
                        help_text="From 0 to 1: the chance of speaking in a group without being addressed.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                ("creator", models.TextField(blank=True)),
                ("character_version", models.TextField(blank=True, verbose_name="version")),
                (
                    "creator_notes",
                    models.TextField(blank=True, help_text="Never sent to the model.", verbose_name="creator's notes"),
                ),
                (
                    "tags",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None
                    ),
                ),
                ("image", models.FileField(blank=True, editable=False, upload_to=characters.models.cards.random_path)),
                (
                    "thumbnail",
                    models.FileField(blank=True, editable=False, upload_to=characters.models.cards.random_path),
                ),
                (
                    "archive",
                    models.FileField(
                        blank=True,
                        editable=False,
                        help_text="A ZIP of a CHARX's other members.",
                        upload_to=characters.models.cards.random_path,
                    ),
                ),
                (
                    "source_name",
                    models.CharField(
                        blank=True,
                        editable=False,
                        help_text="The imported file's name, by which chat logs know it.",
                        max_length=255,
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="characters",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CardRemainder",
            fields=[
                (
                    "character",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="remainder",
                        serialize=False,
                        to="characters.character",
                    ),
                ),
                ("card", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Lorebook",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(blank=True, max_length=200)),
                ("description", models.TextField(blank=True)),
                ("everywhere", models.BooleanField(default=False, verbose_name="on for all character chats")),
                (
                    "scan_depth",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="How many of the last messages are searched for keys. Empty means 2.",
                        null=True,
                    ),
                ),
                (
                    "token_budget",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="For this book. All lore together gets a quarter of the context at most.",
                        null=True,
                    ),
                ),
                (
                    "recursive_scanning",
                    models.BooleanField(
                        blank=True, help_text="Whether its entries can set off others. By default they can.", null=True
                    ),
                ),
                (
                    "dialect",
                    models.CharField(
                        choices=[("card", "Card"), ("world", "World")], default="card", editable=False, max_length=5
                    ),
                ),
                (
                    "remainder",
                    models.JSONField(default=dict, editable=False, help_text="The imported book's other keys."),
                ),
                (
                    "characters",
                    models.ManyToManyField(blank=True, related_name="linked_lorebooks", to="characters.character"),
                ),
                (
                    "embedded_in",
                    models.OneToOneField(
                        blank=True,
                        help_text="It travels in this card.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="book",
                        to="characters.character",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="lorebooks",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="LoreEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("comment", models.TextField(blank=True, verbose_name="title")),
                (
                    "keys",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(blank=True), blank=True, default=list, size=None
                    ),
                ),
                ("content", models.TextField(blank=True)),
                ("enabled", models.BooleanField(default=True)),
                ("constant", models.BooleanField(default=False, verbose_name="always on, without a key")),
                (
                    "secondary_keys",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(blank=True), blank=True, default=list, size=None
                    ),
                ),
                ("selective", models.BooleanField(default=True, verbose_name="use the secondary keys")),
                (
                    "logic",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (0, "Any of them is present"),
                            (1, "Not all are present"),
                            (2, "None is present"),
                            (3, "All are present"),
                        ],
                        default=0,
                        verbose_name="secondary keys pass when",
                    ),
                ),
                ("scan_depth", models.PositiveIntegerField(blank=True, help_text="Empty means the book's.", null=True)),
                ("case_sensitive", models.BooleanField(blank=True, null=True)),
                ("whole_words", models.BooleanField(blank=True, null=True, verbose_name="match whole words")),
                (
                    "position",
                    models.PositiveSmallIntegerField(
                        choices=[
                            (0, "Before the character"),
                            (1, "After the character"),
                            (2, "Before the author's note"),
                            (3, "After the author's note"),
                            (4, "In the chat, at a depth"),
                            (5, "Before the example dialogue"),
                            (6, "After the example dialogue"),
                            (7, "In a named outlet"),
                        ],
                        default=0,
                    ),
                ),
                (
                    "depth",
                    models.PositiveIntegerField(default=4, help_text="Messages from the end, when it is in the chat."),
                ),
                (
                    "role",
                    models.CharField(
                        choices=[("system", "System"), ("user", "User"), ("assistant", "Assistant")],
                        default="system",
                        max_length=9,
                        verbose_name="sent as",
                    ),
                ),
                ("outlet", models.TextField(blank=True, help_text="{{outlet::NAME}} in a preset or card places it.")),
                ("order", models.FloatField(default=100, help_text="Higher is admitted first and printed last.")),
                (
                    "priority",
                    models.FloatField(blank=True, help_text="If set, admits it in place of the order.", null=True),
                ),
                ("ignore_budget", models.BooleanField(default=False, verbose_name="ignore the token budget")),
                (
                    "probability",
                    models.FloatField(
                        default=100, help_text="In percent.", validators=[django.core.validators.MaxValueValidator(100)]
                    ),
                ),
                ("use_probability", models.BooleanField(default=True, verbose_name="roll the probability")),
                (
                    "group",
                    models.TextField(
                        blank=True, help_text="One entry of a group is used. Commas separate several groups."
                    ),
                ),
                ("group_weight", models.PositiveIntegerField(default=100)),
                ("group_override", models.BooleanField(default=False, verbose_name="wins its group")),
                ("sticky", models.PositiveIntegerField(default=0, help_text="Stays for this many messages.")),
                ("cooldown", models.PositiveIntegerField(default=0, help_text="Then rests for this many.")),
                ("delay", models.PositiveIntegerField(default=0, help_text="Waits until the chat has this many.")),
                (
                    "exclude_recursion",
                    models.BooleanField(default=False, verbose_name="other entries cannot set it off"),
                ),
                ("prevent_recursion", models.BooleanField(default=False, verbose_name="it sets off no other entry")),
                (
                    "delay_until_recursion",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="Above 0, only other entries set it off, lower levels first.",
                        verbose_name="recursion level",
                    ),
                ),
                (
                    "remainder",
                    models.JSONField(default=dict, editable=False, help_text="The imported entry's other keys."),
                ),
                (
                    "book",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="entries", to="characters.lorebook"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "lore entries",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Persona",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(help_text="Stands for {{user}}.", max_length=200)),
                ("description", models.TextField(blank=True, help_text="What characters are told about you.")),
                (
                    "is_default",
                    models.BooleanField(
                        default=False, verbose_name="use in chats with characters, unless a chat names another"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="personas",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_default", True)), fields=("owner",), name="one_default_persona"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Preset",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                (
                    "is_default",
                    models.BooleanField(
                        default=False, verbose_name="use in chats with characters, unless a chat names another"
                    ),
                ),
                ("connection_id", models.BigIntegerField(blank=True, null=True)),
                (
                    "model",
                    models.CharField(blank=True, help_text="Empty means the connection's chat model.", max_length=200),
                ),
                (
                    "context_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In tokens.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="context size",
                    ),
                ),
                (
                    "reply_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In tokens.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="reply limit",
                    ),
                ),
                (
                    "stop",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(), blank=True, default=list, size=None, verbose_name="stop strings"
                    ),
                ),
                (
                    "temperature",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(5),
                        ],
                    ),
                ),
                (
                    "top_p",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                ("top_k", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "top_a",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "min_p",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(1),
                        ],
                    ),
                ),
                (
                    "frequency_penalty",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-2),
                            django.core.validators.MaxValueValidator(2),
                        ],
                    ),
                ),
                (
                    "presence_penalty",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(-2),
                            django.core.validators.MaxValueValidator(2),
                        ],
                    ),
                ),
                (
                    "repetition_penalty",
                    models.FloatField(
                        blank=True,
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(3),
                        ],
                    ),
                ),
                ("seed", models.PositiveBigIntegerField(blank=True, null=True)),
                (
                    "prompts",
                    models.JSONField(blank=True, default=list, help_text="In the order in which they are sent."),
                ),
                (
                    "cache_friendly",
                    models.BooleanField(
                        default=True,
                        help_text="Sends lore that a key set off after the chat, so that the start of the prompt stays the same.",
                        verbose_name="keep the prompt cache warm",
                    ),
                ),
                (
                    "remainder",
                    models.JSONField(default=dict, editable=False, help_text="The imported preset's other keys."),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="presets", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("is_default", True)), fields=("owner",), name="one_default_preset"
                    )
                ],
            },
        ),
    ]
