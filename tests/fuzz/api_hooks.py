"""Hooks for schemathesis that give most requests real ids and keep the server from calling generated URLs."""

import json
import os
import random
import re

import schemathesis

CONFIG = json.loads(os.environ["FUZZ_CONFIG"])
IDS = CONFIG["ids"] | {"chapters": 1, "outline": 1}


@schemathesis.hook
def before_load_schema(context, raw_schema):
    raw_schema["paths"] = {
        path: item for path, item in raw_schema["paths"].items() if re.search(CONFIG["path_pattern"], path)
    }


@schemathesis.hook
def before_call(context, case, kwargs):
    if random.random() < 0.8:
        for segment, name in re.findall(r"(?=/([^/]+)/\{(\w+)\})", case.path):
            case.path_parameters[name] = "memories" if name == "source" else IDS[segment]
    if case.path.startswith("/api/connections"):
        # A missing `url` is also overridden, because it defaults to the provider's URL.
        case.body = (case.body if isinstance(case.body, dict) else {}) | {"url": CONFIG["model"]}
        case.media_type = "application/json"
        case.body = json.loads(json.dumps(case.body, default=str))


@schemathesis.hook
def after_call(context, case, response):
    with open(CONFIG["response_log"], "a") as response_log:
        print(response.status_code, case.operation.label, file=response_log)
