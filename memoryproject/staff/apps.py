from django.apps import AppConfig, apps
from django.contrib.admin import apps as admin_apps
from django.db.models.signals import post_migrate


class StaffConfig(AppConfig):
    name = "memoryproject.staff"
    default = True

    def ready(self) -> None:
        from .groups import create_staff_group

        # Django renames and creates permissions app by app, so all of ours are current only at the last app.
        last_app = [app for app in apps.get_app_configs() if app.models_module][-1]
        post_migrate.connect(create_staff_group, sender=last_app)


class AdminConfig(admin_apps.AdminConfig):
    default_site = "memoryproject.staff.site.StaffSite"
    default = False
