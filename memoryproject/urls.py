from django.contrib import admin
from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from memoryproject.core.views import healthz

urlpatterns = [
    path("", include("usermemory.recall.urls")),
    path("", include("usermemory.facts.urls")),
    path("", include("usermemory.profile.urls")),
    path("", include("usermemory.summary.urls")),
    path("", include("usermemory.timeline.urls")),
    path("", include("usermemory.controls.urls")),
    path("", include("usermemory.diary.urls")),
    path("", include("usermemory.tools.urls")),
    path("", include("conversations.urls")),
    path("", include("conversations.imports.urls")),
    path("", include("characters.urls")),
    path("", include("stories.urls")),
    path("", include("memoryproject.integrations.urls")),
    path("", include("memoryproject.llm.urls")),
    path("", include("memoryproject.accounts.urls")),
    path("", include("memoryproject.staff.urls")),
    path("healthz", healthz),
    path("api/schema", SpectacularAPIView.as_view(), name="schema"),
    path("api/docs", SpectacularSwaggerSplitView.as_view(template_name="api_docs.html"), name="api_docs"),
    path("admin/", admin.site.urls),
]

handler400 = "memoryproject.core.error_pages.bad_request"
handler403 = "memoryproject.core.error_pages.forbidden"
handler404 = "memoryproject.core.error_pages.not_found"
handler500 = "memoryproject.core.error_pages.server_error"
