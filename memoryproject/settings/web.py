from pathlib import Path

from environ import Env

from .services import DATA_DIR

env = Env()

DEBUG = env.bool("DEBUG", default=False)
ROOT_URLCONF = "memoryproject.urls"
APPEND_SLASH = False
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "memoryproject.core",
    "memoryproject.accounts",
    "memoryproject.llm",
    "memoryproject.embedded",
    "characters",
    "conversations",
    "conversations.imports",
    "usermemory.recall",
    "usermemory.learning",
    "usermemory.facts",
    "usermemory.profile",
    "usermemory.summary",
    "usermemory.controls",
    "usermemory.diary",
    "usermemory.tools",
    "usermemory.timeline",
    "stories",
    "memoryproject.integrations",
    "memoryproject.staff",  # After accounts, whose admin it extends.
    "memoryproject.staff.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "memoryproject.core.drafts.ClearDraftsMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "memoryproject.accounts.middleware.SignInRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "memoryproject.accounts.middleware.time_zone_middleware",
    "django_htmx.middleware.HtmxMiddleware",
    "memoryproject.accounts.write_quota.WriteQuotaMiddleware",
    "memoryproject.core.idempotency.IdempotencyMiddleware",
    "memoryproject.core.error_pages.ApplicationErrorMiddleware",
    "memoryproject.core.revisions.RevisionMiddleware",
    "axes.middleware.AxesMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The wheel packages this directory inside memoryproject.core, where APP_DIRS finds it.
        "DIRS": [Path(__file__).parents[2] / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["memoryproject.core.templatetags.form_keys"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]
FORM_RENDERER = "memoryproject.core.forms.Renderer"

# Static files are served from their app directories, so there is no collectstatic step.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
# Uploads have no public URL: a view checks the owner and then sends the file.
MEDIA_ROOT = DATA_DIR / "uploads"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "memoryproject.core.logs.ContentFreeFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"level": "ERROR", "handlers": []},
        # It quotes the message of a receiver's exception. `poll_due_jobs` logs the failure without it.
        "django.dispatch": {"level": "CRITICAL"},
        # axes' warnings quote the submitted username.
        "axes": {"level": "ERROR"},
        # Its messages quote malformed requests.
        "mcp": {"level": "CRITICAL"},
    },
}
