from typing import Any

from django.contrib import messages
from django.db.models.functions import Lower
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError

from ..actions import personas, presets, rows
from ..forms import PersonaForm, PresetForm, PromptFormSet
from ..models import Persona, Preset
from ..prompting.order import build_initial_prompts
from .editing import get_owned_or_404, get_page, handle_edit_form, import_uploads, render_list_page


def preset_list(request: PageRequest) -> HttpResponse:
    report = import_uploads(request, presets.import_preset)
    queryset = Preset.objects.for_user(request.user).only("name", "model", "is_default").order_by(Lower("name"), "id")
    has_default = queryset.filter(is_default=True).exists()
    return render_list_page(
        request, "characters/presets.html", report, page=get_page(request, queryset), has_default=has_default
    )


@require_POST
def use_preset(request: PageRequest, pk: int) -> HttpResponse:
    presets.save_preset(get_owned_or_404(request, Preset, pk), is_default=True)
    messages.success(request, "Chats with characters now use this preset, unless a chat names another.")
    return redirect("presets")


@lock_account_on_post
def edit_preset(request: PageRequest, pk: int | None = None) -> HttpResponse:
    preset = get_owned_or_404(request, Preset, pk) if pk else Preset(owner=request.user)
    formset: Any = PromptFormSet(request.POST or None, initial=preset.prompts if pk else build_initial_prompts())

    def save_with_prompts(preset: Preset, **changes: Any) -> Preset:
        if not formset.is_valid():
            raise ApplicationError("One of the prompts needs correcting.", code="validation_failed")
        return presets.save_preset(preset, prompts=[form.build_prompt() for form in formset.ordered_forms], **changes)

    return handle_edit_form(
        request,
        PresetForm(request.POST or None, instance=preset),
        save_with_prompts,
        "characters/edit_preset.html",
        title="Preset" if pk else "New preset",
        cancel_url=reverse("presets"),
        prompts=formset,
        other_values=preset.prompts,
        delete_url=pk and reverse("delete_preset", args=[pk]),
        delete_confirmation="Delete this preset and its prompts? Chats that use it go back to the default.",
    )


def persona_list(request: PageRequest) -> HttpResponse:
    def import_file(owner: Any, data: bytes, name: str) -> tuple[None, list[str]]:
        return None, [f"Personas in it: {len(personas.import_personas(owner, data))}."]

    report = import_uploads(request, import_file)
    queryset = Persona.objects.for_user(request.user).order_by(Lower("name"), "id")
    return render_list_page(request, "characters/personas.html", report, page=get_page(request, queryset))


@lock_account_on_post
def edit_persona(request: PageRequest, pk: int | None = None) -> HttpResponse:
    queryset = Persona.objects.for_user(request.user)
    persona = (
        get_object_or_404(queryset, pk=pk) if pk else Persona(owner=request.user, is_default=not queryset.exists())
    )
    return handle_edit_form(
        request,
        PersonaForm(request.POST or None, instance=persona),
        rows.save_row,
        success_url="personas",
        title="Persona" if pk else "New persona",
        cancel_url=reverse("personas"),
        delete_url=pk and reverse("delete_persona", args=[pk]),
        delete_confirmation="Delete this persona and its description? Its chats stay, and go on under your own name.",
    )
