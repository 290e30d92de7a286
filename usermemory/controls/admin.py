from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from memoryproject.accounts.admin import UserAdmin
from memoryproject.accounts.models import User
from usermemory.profile.models import Change

from .actions import forget_everything


@admin.action(description="Forget everything about the selected users", permissions=["delete"])
def forget_users(model_admin: admin.ModelAdmin, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
    if "confirmed" not in request.POST:
        context = {"users": users, "title": "Forget everything?", **model_admin.admin_site.each_context(request)}
        return render(request, "controls/admin_forget.html", context)
    for user in users:
        forget_everything(user, Change.Trigger.SYSTEM)
        model_admin.log_change(request, user, "Forgot everything about them.")
    model_admin.message_user(request, "Everything about them is forgotten.")
    return None


UserAdmin.actions = [*(UserAdmin.actions or []), forget_users]
