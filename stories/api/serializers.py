from typing import Any

from rest_framework import serializers

from memoryproject.core.files import LEGACY_ENCODINGS

from ..editor.suggestions import Mode
from ..models import MAX_NAME_LENGTH, CastMember, Chapter, Feedback, Revision, Story


class StorySerializer(serializers.ModelSerializer):
    chapters_written = serializers.IntegerField(read_only=True)
    chapters_in_ledger = serializers.IntegerField(read_only=True)

    class Meta:
        model = Story
        fields = [
            *["id", "title", "premise", "chapter_count", "open_ended", "chapter_words", "voice_review"],
            *["use_continuity", "setting", "themes", "style", "imported", "created_at"],
            *["status", "error", "step", "step_chapter", "chapters_written", "chapters_in_ledger"],
        ]


class StoryDetailSerializer(StorySerializer):
    warnings = serializers.SerializerMethodField(help_text="Reviews that failed. Their chapters were kept.")
    set_aside = serializers.SerializerMethodField(help_text="The names of the file's parts that are not chapters.")

    class Meta(StorySerializer.Meta):
        fields = [*StorySerializer.Meta.fields, "warnings", "set_aside"]

    def get_warnings(self, story: Story) -> list[str]:
        failed = story.chapters.exclude(review_error="").values_list("number", "review_error")
        return [f"Chapter {number}: {error}" for number, error in failed]

    def get_set_aside(self, story: Story) -> list[str]:
        return [part["name"] for part in story.set_aside]


class StoryUpdateSerializer(StorySerializer):
    delete_plans = serializers.BooleanField(
        write_only=True, required=False, help_text="Lets a lower `chapter_count` delete edited plans and drafts."
    )

    class Meta(StorySerializer.Meta):
        fields = [*StorySerializer.Meta.fields, "delete_plans"]


class NewStorySerializer(StorySerializer):
    file = serializers.FileField(write_only=True, required=False, help_text="A .txt, .md, .docx or .epub manuscript.")
    encoding = serializers.ChoiceField(
        list(LEGACY_ENCODINGS.items()), write_only=True, required=False, help_text="Of a text file that is not Unicode."
    )
    # DRF reads a boolean omitted from form data as False, which would disable the block for every upload.
    use_continuity = serializers.BooleanField(default=True)

    class Meta(StorySerializer.Meta):
        fields = [*StorySerializer.Meta.fields, "file", "encoding"]
        extra_kwargs = {"title": {"required": False}}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "file" not in attrs and (missing := [name for name in ("title", "premise") if not attrs.get(name)]):
            raise serializers.ValidationError(dict.fromkeys(missing, "This is required, unless you send a file."))
        if "encoding" in attrs and "file" not in attrs:
            raise serializers.ValidationError({"encoding": "This goes with a file."})
        return attrs


class StoryRunSerializer(serializers.Serializer):
    chapters = serializers.IntegerField(
        min_value=0,
        max_value=100_000,
        required=False,
        help_text="How many more to write; by default, the next batch. 0 builds only bible, outline and ledger.",
    )


class StoryChapterSerializer(serializers.ModelSerializer):
    title = serializers.CharField(max_length=MAX_NAME_LENGTH, allow_blank=True, required=False)
    content = serializers.CharField()
    has_ledger = serializers.BooleanField(read_only=True)

    class Meta:
        model = Chapter
        fields = [
            *["number", "title", "content", "words", "written_by", "with_continuity", "needs_look"],
            *["has_ledger", "review_error", "ledger_error"],
        ]

    def to_representation(self, instance: Chapter) -> dict[str, Any]:
        return super().to_representation(instance) | {"title": instance.label}


class StorySearchSerializer(serializers.Serializer):
    q = serializers.CharField(help_text="A word, part of a word or phrase, in any letter case.")


class StorySearchResultSerializer(serializers.Serializer):
    chapter = serializers.IntegerField(source="chapter.number")
    title = serializers.CharField(source="chapter.label")
    paragraph = serializers.IntegerField(help_text="Counting from 1.")
    before = serializers.CharField(help_text="With `match` and `after`, it makes the snippet.")
    match = serializers.CharField()
    after = serializers.CharField()
    url = serializers.CharField(help_text="The path of the chapter's page, at that paragraph.")


class StoryPlanSerializer(serializers.ModelSerializer):
    class Meta:
        model = Chapter
        fields = ["number", "title", "plan", "point_of_view", "published", "stage", "draft"]


class CastMemberSerializer(serializers.ModelSerializer):
    class Meta:
        model = CastMember
        fields = ["id", "name", "aliases", "description", "voice"]


class StoryFeedbackSerializer(serializers.ModelSerializer):
    class Meta:
        model = Feedback
        fields = ["pacing", "tone", "connection", "note"]


class StoryRevisionSerializer(serializers.ModelSerializer):
    class Meta:
        model = Revision
        fields = ["before", "replacements"]


class StoryVersionSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    content = serializers.CharField(read_only=True)
    words = serializers.IntegerField(read_only=True)
    written_by = serializers.CharField(read_only=True, help_text="The model, unless the text is the writer's own.")
    replaced_at = serializers.DateTimeField(read_only=True)
    is_draft = serializers.BooleanField(read_only=True, help_text="Present if it is a draft that was never published.")
    merged_from = serializers.CharField(read_only=True, help_text="Present if it came with a chapter of this title.")


class StoryVersionsSerializer(serializers.Serializer):
    results = StoryVersionSerializer(many=True)


class StorySplitSerializer(serializers.Serializer):
    paragraph = serializers.IntegerField(help_text="The new chapter's first paragraph, counting from 1.")
    title = serializers.CharField(max_length=MAX_NAME_LENGTH, allow_blank=True, default="")


class StoryMoveSerializer(serializers.Serializer):
    to = serializers.IntegerField(help_text="The number that the chapter is to have.")


class CastMergeSerializer(serializers.Serializer):
    into = serializers.IntegerField(help_text="The id of the member who stays.")


class StoryTalkSerializer(serializers.Serializer):
    chapter = serializers.IntegerField(min_value=1, max_value=100_000, write_only=True)
    character = serializers.IntegerField(read_only=True)
    conversation = serializers.IntegerField(read_only=True)


class ContinuityOmissionSerializer(serializers.Serializer):
    kind = serializers.CharField()
    chapter = serializers.IntegerField()
    text = serializers.CharField()


class ContinuitySerializer(serializers.Serializer):
    text = serializers.CharField()
    token_count = serializers.IntegerField()
    budget = serializers.IntegerField()
    recall_text = serializers.CharField(help_text="The codex entries and earlier passages that the plan calls for.")
    recall_token_count = serializers.IntegerField()
    recall_budget = serializers.IntegerField()
    left_out = ContinuityOmissionSerializer(many=True)
    missing_chapters = serializers.ListField(child=serializers.IntegerField(), help_text="Those with no entry yet.")


class StoryCheckSerializer(serializers.Serializer):
    content = serializers.CharField(required=False, help_text="A text to check instead of the published one.")


class StoryFlagSerializer(serializers.Serializer):
    id = serializers.IntegerField(required=False, help_text="Present if the flag is stored.")
    kind = serializers.CharField(help_text="`contradiction` or `knows_too_much`.")
    sentence = serializers.CharField()
    paragraph = serializers.IntegerField(help_text="Counting from 1.")
    issue = serializers.CharField()
    evidence = serializers.CharField()
    evidence_chapter = serializers.IntegerField(allow_null=True, help_text="Null for your own note in codex or bible.")
    evidence_url = serializers.CharField()


class StoryFlagsSerializer(serializers.Serializer):
    results = StoryFlagSerializer(many=True)


class StoryQuestionSerializer(serializers.Serializer):
    question = serializers.CharField()
    chapter = serializers.IntegerField(min_value=1, required=False, help_text="Nothing after this chapter is read.")


class StoryCitationSerializer(serializers.Serializer):
    chapter = serializers.IntegerField()
    paragraph = serializers.IntegerField()
    quote = serializers.CharField()
    url = serializers.CharField()


class StoryAnswerSerializer(serializers.Serializer):
    answer = serializers.CharField()
    chapter = serializers.IntegerField()
    citations = StoryCitationSerializer(many=True, help_text="Only those whose quote is in the book.")


class SuggestionSerializer(serializers.Serializer):
    mode = serializers.ChoiceField(list(map(str, Mode)), help_text="The first three replace `selection`.")
    before = serializers.CharField(default="", allow_blank=True, trim_whitespace=False, help_text="Up to the cursor.")
    selection = serializers.CharField(default="", allow_blank=True, trim_whitespace=False)
    after = serializers.CharField(default="", allow_blank=True, trim_whitespace=False)
    instruction = serializers.CharField(
        default="", allow_blank=True, help_text="For a scene, its beats, one to a line."
    )
    stream = serializers.BooleanField(default=False)


class DiffPartSerializer(serializers.Serializer):
    kind = serializers.CharField(help_text="`same`, `del` or `ins`.")
    text = serializers.CharField()


class SuggestionResultSerializer(serializers.Serializer):
    text = serializers.CharField(
        help_text="What goes between `before` and `after`, with the white space that it needs."
    )
    diff = DiffPartSerializer(many=True)
    is_cut_off = serializers.BooleanField()
