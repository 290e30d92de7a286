from django import forms
from django.forms.renderers import TemplatesSetting


class Renderer(TemplatesSetting):
    form_template_name = "forms/form.html"
    field_template_name = "forms/field.html"


class LongSelect(forms.Select):
    """A select for hundreds of ungrouped choices. Django's template includes two more templates for each option."""

    template_name = "forms/long_select.html"
