from django.urls import path
from rest_framework.routers import SimpleRouter

from .api.chats import ConversationViewSet
from .api.messages import MessageViewSet
from .projects import views as projects
from .projects.api import ProjectViewSet
from .views import chat_page, chats, messages, replies, search

router = SimpleRouter(trailing_slash=False)
router.register("api/conversations", ConversationViewSet)
router.register("api/messages", MessageViewSet)
router.register("api/projects", ProjectViewSet)

urlpatterns = [
    *router.urls,
    path("", chat_page.new_chat, name="new_chat"),
    path("projects", projects.project_list, name="projects"),
    path("projects/new", projects.edit_project, name="new_project"),
    path("projects/<int:pk>", projects.project_detail, name="project"),
    path("projects/<int:pk>/edit", projects.edit_project, name="edit_project"),
    path("projects/<int:pk>/delete", projects.delete_project, name="delete_project"),
    path("chats", search.chat_list, name="chats"),
    path("chats/new", chats.start_chat, name="start_chat"),
    path("chats/send", replies.send_first_message, name="send_first"),
    path("chats/sent", replies.check_sent, name="check_sent"),
    path("chats/<int:pk>", chat_page.chat_detail, name="chat"),
    path("chats/<int:pk>/messages", chat_page.message_page, name="more_messages"),
    path("chats/<int:pk>/search", search.search_chat, name="search_chat"),
    path("chats/<int:pk>/prompt", chat_page.prompt_preview, {"for_message": False}, name="chat_prompt"),
    path("chats/<int:pk>/send", replies.send_message, name="send"),
    path("chats/<int:pk>/reply", replies.request_reply, name="request_reply"),
    path("chats/<int:pk>/reply/<int:character>", replies.request_reply, name="request_reply"),
    path("chats/<int:pk>/impersonate", replies.draft_user_message, name="impersonate"),
    path("chats/<int:pk>/title", chats.chat_title, name="chat_title"),
    path("chats/<int:pk>/rename", chats.rename_chat, name="rename_chat"),
    path("chats/<int:pk>/memory", chats.set_include_memory, name="include_memory"),
    path("chats/<int:pk>/model", chats.choose_model, name="choose_model"),
    path("chats/<int:pk>/settings", chats.chat_settings, name="chat_settings"),
    path("chats/<int:pk>/members", chats.add_members, name="add_members"),
    path("chats/<int:pk>/members/<int:character>", chats.change_member, name="change_member"),
    path("chats/<int:pk>/delete", chats.delete_chat, name="delete_chat"),
    path("messages/<int:pk>", messages.message_detail, name="message"),
    path("messages/<int:pk>/prompt", chat_page.prompt_preview, {"for_message": True}, name="message_prompt"),
    path("messages/<int:pk>/regenerate", replies.regenerate_reply, {"is_continuation": False}, name="regenerate"),
    path("messages/<int:pk>/continue", replies.regenerate_reply, {"is_continuation": True}, name="continue"),
    path("messages/<int:pk>/stop", messages.stop_reply, name="stop"),
    path("messages/<int:pk>/edit", messages.edit_message, name="edit_message"),
    path("messages/<int:pk>/version", messages.select_version, name="select_version"),
    path("messages/<int:pk>/hide", messages.hide_message, {"hidden": True}, name="hide_message"),
    path("messages/<int:pk>/show", messages.hide_message, {"hidden": False}, name="show_message"),
    path("messages/<int:pk>/forget", messages.forget_message, name="forget_message"),
    path("messages/<int:pk>/remember", messages.remember_message, name="remember_message"),
    path("messages/<int:pk>/delete", messages.delete_message, name="delete_message"),
    path("messages/<int:pk>/fork", messages.fork_chat, name="fork"),
    path("messages/<int:pk>/remembered", messages.memory_list, name="remembered"),
    path("messages/<int:pk>/remembered/<slug:source>/<int:ref>", messages.forget_memory, name="forget_memory"),
]
