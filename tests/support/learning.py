"""Helpers that script the model's extraction responses and read the resulting facts and profile."""

from .chat import assert_ok


def build_fact(quote, content=None, **fields):
    return {"quote": quote, "content": content or quote, "type": "fact", "tags": [], "importance": 0.5} | fields


def queue_facts(model, *facts, prompt_contains=""):
    model.queue_output("Facts", {"facts": list(facts)}, prompt_contains=prompt_contains)


def queue_pair_relation(model, relation):
    model.queue_output("Pairs", {"pairs": [{"new": 1, "earlier": 1, "relation": relation}]})


def build_profile_change(quote, kind, value, **fields):
    return {"quote": quote, "kind": kind, "key": "", "value": value, "replaces": 0, "until": ""} | fields


def queue_profile_changes(model, *changes):
    model.queue_output("ProfileNews", {"has_news": True})
    model.queue_output("ProfileChanges", {"changes": list(changes)})


def list_facts(api, **filters):
    return assert_ok(api.get("/api/memory/facts", filters))["data"]


def list_fact_contents(api, **filters):
    return sorted(item["content"] for item in list_facts(api, **filters))


def get_profile(api):
    return assert_ok(api.get("/api/memory"))["data"]


def filter_requests(model, schema_name):
    return [request for request in model.requests if request.schema_name == schema_name]


def get_last_prompt(model):
    return filter_requests(model, None)[-1].text
