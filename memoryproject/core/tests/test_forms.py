from django import forms
from django.test.html import parse_html

from memoryproject.core.forms import LongSelect


def test_a_long_select_renders_as_djangos_own_does():
    choices = [("", "Nobody"), (7, '<b>"Ann"</b>'), (8, "Bob")]

    for value in [None, 7, "8"]:
        ours, theirs = (kind(choices=choices).render("who", value, {"id": "x"}) for kind in (LongSelect, forms.Select))
        assert parse_html(ours) == parse_html(theirs)
