"""Reads the POST forms of a page, and submits them with the values that a browser would send."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urljoin


@dataclass
class PageForm:
    client: object
    action: str
    is_htmx: bool
    values: dict = field(default_factory=dict)

    def submit(self, **changes):
        headers = {"HX-Request": "true"} if self.is_htmx else {}
        return self.client.post(self.action, self.values | changes, headers=headers)


class FormParser(HTMLParser):
    def __init__(self, client, url):
        super().__init__()
        self.client, self.url, self.forms = client, url, []
        self.values = self.textarea = self.select = None

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        name = attributes.get("name")
        if tag == "form" and (attributes.get("method") == "post" or "hx-post" in attributes):
            action = urljoin(self.url, attributes.get("hx-post") or attributes.get("action") or "").partition("#")[0]
            self.forms.append(PageForm(self.client, action, "hx-post" in attributes))
            self.values = self.forms[-1].values
        elif self.values is None:
            return
        elif tag == "input" and name and attributes.get("type") != "file":
            is_choice = attributes.get("type") in ("checkbox", "radio")
            if not is_choice or "checked" in attributes:
                self.values.setdefault(name, []).append(attributes.get("value", "on" if is_choice else ""))
        elif tag == "textarea":
            self.textarea = self.values.setdefault(name, [])
            self.textarea.append("")
        elif tag == "select":
            self.select = name
        elif tag == "option" and self.select and ("selected" in attributes or self.select not in self.values):
            self.values[self.select] = [attributes["value"]]

    def handle_data(self, data):
        if self.textarea:
            self.textarea[-1] += data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag == "form":
            self.values = None
        elif tag == "textarea":
            self.textarea = None
        elif tag == "select":
            self.select = None


def parse_forms(response):
    parser = FormParser(response.client, response.wsgi_request.get_full_path())
    parser.feed(response.text)
    return parser.forms


def find_form(response, action=None):
    """Return the first form that posts to `action`, which defaults to the URL of the response."""
    action = action or response.wsgi_request.get_full_path()
    return next(form for form in parse_forms(response) if form.action == action)


def open_form(client, url, action=None):
    return find_form(client.get(url), action)
