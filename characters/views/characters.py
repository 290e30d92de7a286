from collections import Counter
from typing import Any

from django.contrib import messages
from django.db.models.functions import Left, Lower
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from memoryproject.accounts.form_lock import lock_account_on_post
from memoryproject.accounts.http import PageRequest
from memoryproject.core.errors import ApplicationError
from memoryproject.llm.tokens import estimate_tokens

from ..actions import cards, characters, lorebooks
from ..downloads import build_download_response
from ..formats.containers import MEDIA_TYPES
from ..forms import TOKEN_COUNTED_FIELDS, CharacterForm
from ..models import Character
from .editing import get_owned_or_404, get_page, get_query_parameter, handle_edit_form, import_uploads, render_list_page


def character_list(request: PageRequest) -> HttpResponse:
    report = import_uploads(request, cards.import_card)
    query, tag = get_query_parameter(request, "q"), get_query_parameter(request, "tag")
    all_characters = Character.objects.for_user(request.user)
    matches = all_characters.filter_by_search(query, tag).only("name", "thumbnail", "tags")
    page = get_page(request, matches.annotate(notes_excerpt=Left("creator_notes", 120)).order_by(Lower("name"), "id"))
    tag_counts = Counter(name for names in all_characters.values_list("tags", flat=True) for name in names if name)
    tags = sorted((name for name, _ in tag_counts.most_common(300)), key=str.casefold)
    return render_list_page(request, "characters/gallery.html", report, q=query, tag=tag, page=page, tags=tags)


def character_detail(request: PageRequest, pk: int) -> HttpResponse:
    character = get_owned_or_404(request, Character, pk)
    sections = {
        "Description": character.description,
        "Personality": character.personality,
        "Scenario": character.scenario,
        "Greeting": character.first_mes,
    }
    context = {"character": character, "sections": sections, "file_formats": MEDIA_TYPES}
    return render(request, "characters/character.html", context)


@lock_account_on_post
def edit_character(request: PageRequest, pk: int | None = None) -> HttpResponse:
    character = Character(owner=request.user) if pk is None else get_owned_or_404(request, Character, pk)
    form = CharacterForm(request.POST or None, request.FILES or None, instance=character)
    context: dict[str, Any] = {"title": "New character", "cancel_url": reverse("characters")}
    if pk:
        context = {
            "title": "Edit",
            "base_template": "characters/base.html",
            # Validation mutates the form's instance, so the page header uses a separate copy.
            "character": get_owned_or_404(request, Character, pk),
            "cancel_url": character.get_absolute_url(),
            "other_values": character.image.name,
        }
    return handle_edit_form(request, form, characters.save_character, "characters/edit_character.html", **context)


def export_character(request: PageRequest, pk: int) -> HttpResponse:
    character, file_format = get_owned_or_404(request, Character, pk), get_query_parameter(request, "kind")
    if file_format not in MEDIA_TYPES:
        raise ApplicationError("Choose PNG, JSON or CHARX.", code="validation_failed")
    content = cards.export_card(character, file_format, memories=get_query_parameter(request, "memories") == "true")
    return build_download_response(content, character.name, file_format, MEDIA_TYPES[file_format])


def delete_character(request: PageRequest, pk: int) -> HttpResponse:
    character = get_owned_or_404(request, Character, pk)
    if request.method == "POST":
        characters.delete_character(character)
        messages.success(request, "The character is deleted.")
        return redirect("characters")
    context = {"character": character, "dependents": characters.describe_deletion(character)}
    return render(request, "characters/delete.html", context)


@require_POST
def count_tokens(request: PageRequest) -> HttpResponse:
    return JsonResponse(
        {name: estimate_tokens(request.POST[name]) for name in TOKEN_COUNTED_FIELDS if name in request.POST}
    )


@require_POST
def add_example(request: PageRequest) -> HttpResponse:
    return redirect(cards.add_example(request.user))


@require_POST
def open_book(request: PageRequest, pk: int) -> HttpResponse:
    return redirect(lorebooks.get_or_create_embedded_book(get_owned_or_404(request, Character, pk)))


def character_avatar(request: PageRequest, pk: int) -> HttpResponse:
    character = get_object_or_404(Character.objects.for_user(request.user).only("name", "thumbnail"), pk=pk)
    if character.thumbnail:
        response = HttpResponse(characters.read_stored_file(character.thumbnail), "image/webp")
    else:
        # Group chats identify speakers only by avatar, so each initial gets its own hue.
        context = {"initial": character.name[:1], "hue": sum(character.name[:1].encode()) * 137 % 360}
        response = render(request, "characters/initial.svg", context, "image/svg+xml")
    response["Cache-Control"] = "private, max-age=604800" if "v" in request.GET else "private, no-cache"
    return response
