from pathlib import Path

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "memoryproject.accounts.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": [
        "rest_framework.permissions.IsAuthenticated",
        "conversations.projects.requests.ProjectPermission",
    ],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["memoryproject.core.api.JSONParser", "rest_framework.parsers.MultiPartParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "memoryproject.core.api.LenientNegotiation",
    "DEFAULT_PAGINATION_CLASS": "memoryproject.core.api.Pagination",
    "DEFAULT_SCHEMA_CLASS": "memoryproject.core.schema.AutoSchema",
    "EXCEPTION_HANDLER": "memoryproject.core.api.handle_exception",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}

_TAG_DESCRIPTIONS = {
    "conversations": "Chats: store history, send a message, export",
    "messages": "Edit, regenerate, fork, forget, and see what a reply remembered",
    "memory": "Search past messages; facts and the profile",
    "projects": "Groups of chats and documents, and the end users of your app",
    "documents": "Files that replies can quote",
    "imports": "ChatGPT, Claude.ai, SillyTavern, choral and account exports",
    "account": "Settings, export and erasure",
    "tokens": "Signing in",
    "characters": "Cards",
    "diary": "What characters write down",
    "lorebooks": "World info",
    "personas": "Who you play",
    "presets": "Samplers and the order of the prompt",
    "summary-parts": "The running summary of a long chat",
    "stories": "Chapters, the ledger and reviews",
    "usage": "Model calls and their cost",
    "models": "Those that you may use",
    "connections": "Staff: servers that run models",
    "listed-models": "Staff: context sizes and prices",
    "roles": "Staff: which model does what",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "memoryproject",
    "DESCRIPTION": Path(__file__).with_name("api.md").read_text(),
    "TAGS": [{"name": name, "description": description} for name, description in _TAG_DESCRIPTIONS.items()],
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api",
    "COMPONENT_SPLIT_REQUEST": True,
    # Several resources have a `status` or a `role`, and shared enum components would collide by name.
    "POSTPROCESSING_HOOKS": [],
    "SERVE_INCLUDE_SCHEMA": False,
    # Deep links put a link inside each operation's button, which screen readers cannot reach.
    "SWAGGER_UI_SETTINGS": {"deepLinking": False, "filter": True, "defaultModelsExpandDepth": 0},
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "/static/icon.svg",
}
