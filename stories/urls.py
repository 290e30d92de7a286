from django.urls import URLPattern, URLResolver, include, path
from rest_framework.routers import SimpleRouter

from .api.chapters import ChapterViewSet
from .api.nested import CastViewSet, OutlineViewSet
from .api.stories import StoryViewSet
from .codex import views as codex
from .codex.api import CodexDetailViewSet, CodexViewSet
from .continuity.api import FlagViewSet
from .editor import views as editor
from .editor.api import AutosaveViewSet
from .views import assistance, bible, chapters, ledger, library, stories

router = SimpleRouter(trailing_slash=False)
router.register("api/stories", StoryViewSet, "api_story")
nested_viewsets = {
    "chapters": ChapterViewSet,
    "outline": OutlineViewSet,
    "cast": CastViewSet,
    "codex": CodexViewSet,
    "details": CodexDetailViewSet,
    "flags": FlagViewSet,
    "autosaves": AutosaveViewSet,
}
for name, viewset in nested_viewsets.items():
    router.register(rf"api/stories/(?P<story_id>\d{{1,18}})/{name}", viewset, f"api_story_{name}")

chapter_pages = [
    path("edit", editor.edit_chapter, name="story_edit_chapter"),
    path("edit/check", editor.check_editor_text, name="story_check_text"),
    path("edit/number", editor.get_current_number, name="story_chapter_number"),
    path("autosave", editor.autosave_chapter, name="story_autosave"),
    path("split", chapters.split_chapter, name="story_split"),
    path("move", chapters.move_chapter, name="story_move"),
    path("revision", chapters.revision_page, name="story_revision"),
    path("versions", chapters.versions_page, name="story_versions"),
    path("continuity", chapters.continuity_page, name="story_continuity"),
    path("check", assistance.check_continuity, name="story_check"),
    path("checkpoint", stories.save_checkpoint, name="story_checkpoint"),
    path("<slug:button>", chapters.run_chapter_action, name="story_press"),
]

story_pages: list[URLPattern | URLResolver] = [
    path("progress", stories.progress_fragment, name="story_progress"),
    path("generate", stories.start_run, name="story_generate"),
    path("go-on", stories.extend_outline, name="story_go_on"),
    path("retry", stories.retry_run, name="story_retry"),
    path("cancel", stories.cancel_run, name="story_cancel"),
    path("delete", library.delete_story, name="story_delete"),
    path("dashboard", stories.dashboard_page, name="story_dashboard"),
    path("search", stories.search_page, name="story_search"),
    path("export.docx", library.export_story, {"kind": "docx"}, name="story_docx"),
    path("export.epub", library.export_story, {"kind": "epub"}, name="story_epub"),
    path("export.md", library.export_story, {"kind": "md"}, name="story_markdown"),
    path("bible", bible.bible_page, name="story_bible"),
    path("bible/edit", bible.edit_bible, name="story_edit_bible"),
    path("bible/writing", bible.edit_writing, name="story_edit_writing"),
    path("bible/cast/new", bible.edit_member, name="story_add_member"),
    path("bible/cast/<int:member_id>", bible.edit_member, name="story_edit_member"),
    path("bible/cast/<int:member_id>/delete", bible.delete_member, name="story_delete_member"),
    path("bible/cast/<int:member_id>/merge", bible.merge_member, name="story_merge_member"),
    path("bible/cast/<int:member_id>/talk", bible.talk_to_member, name="story_talk"),
    path("bible/outline/new", bible.add_plan, name="story_add_plan"),
    path("bible/outline/<int:number>", bible.edit_plan, name="story_edit_plan"),
    path("bible/outline/<int:number>/move", bible.move_plan, name="story_move_plan"),
    path("bible/outline/<int:number>/delete", bible.delete_plan, name="story_delete_plan"),
    path("chapters/<int:number>", chapters.chapter_page, name="story_chapter"),
    path("chapters/<int:number>/", include(chapter_pages)),
    path("ledger", ledger.chapter_ledger_page, name="story_ledger"),
    path("ledger/<int:number>", ledger.chapter_ledger_page, name="story_entry"),
    path("ledger/<int:number>/correct", ledger.correct_ledger, name="story_correct"),
    path("ledger/<int:number>/uncorrect", ledger.delete_corrections, name="story_uncorrect"),
    path("ledger/cast/<int:member_id>", ledger.character_ledger_page, name="story_member"),
    path("codex", codex.codex_page, name="story_codex"),
    path("codex/new", codex.edit_entry, name="story_add_codex_entry"),
    path("codex/build", codex.build_codex, name="story_build_codex"),
    path("codex/<int:entry_id>", codex.entry_page, name="story_codex_entry"),
    path("codex/<int:entry_id>/edit", codex.edit_entry, name="story_edit_codex_entry"),
    path("codex/<int:entry_id>/delete", codex.delete_entry, name="story_delete_codex_entry"),
    path("codex/<int:entry_id>/merge", codex.merge_entry, name="story_merge_codex_entry"),
    path("codex/<int:entry_id>/details/new", codex.edit_detail, name="story_add_detail"),
    path("codex/details/<int:detail_id>", codex.edit_detail, name="story_edit_detail"),
    path("codex/details/<int:detail_id>/delete", codex.delete_detail, name="story_delete_detail"),
    path("autosaves/<int:autosave_id>/delete", editor.discard_autosave, name="story_discard_autosave"),
    path("ask", assistance.ask_page, name="story_ask"),
    path("flags/<int:flag_id>/delete", assistance.delete_flag, name="story_delete_flag"),
    path("relationships", ledger.relationships_page, name="story_relationships"),
    path("callbacks", ledger.callbacks_page, name="story_callbacks"),
]

urlpatterns = [
    path("stories", library.library_page, name="stories"),
    path("stories/new", library.create_story, name="new_story"),
    path("stories/import", library.import_story, name="import_story"),
    path("stories/<int:story_id>", stories.contents_page, name="story"),
    path("stories/<int:story_id>/", include(story_pages)),
    *router.urls,
]
