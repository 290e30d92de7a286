"""Measures recall: what the searches return, and which stored texts reach the model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RecallProbe:
    """A question, with texts that must and must not be in the prompt that answers it."""

    question: str
    expected_texts: tuple[str, ...] = ()
    excluded_texts: tuple[str, ...] = ()
    # The title of the conversation to ask in. By default the probe uses a new conversation with the assistant.
    conversation_title: str = ""
    # These must be in neither the prompt nor the search results.
    forgotten_texts: tuple[str, ...] = ()

    @property
    def texts(self):
        return self.expected_texts + self.excluded_texts + self.forgotten_texts


def capture_prompt(account, model, probe):
    """Send `probe.question` and return the prompt that the model received. The turn is deleted afterwards."""
    if probe.conversation_title:
        conversations = account.list_results("conversations")
        [conversation] = [item for item in conversations if item["title"] == probe.conversation_title]
    else:
        conversation = account.post_json("conversations", title="Probe")
    request_count = len(model.requests)
    turn = account.send_message(conversation["id"], probe.question)
    [prompt] = [request.text for request in model.requests[request_count:] if not request.schema]
    if probe.conversation_title:
        account.delete_resource(f"messages/{turn['message']['id']}", onward="true")
    else:
        account.delete_resource(f"conversations/{conversation['id']}")
    return prompt


def search_memory(account, query):
    """Return the texts that each search finds for `query`, best match first."""
    return {
        "messages": [hit["text"] for hit in account.get_json("memory/search", q=query)["data"]],
        "facts": [hit["content"] for hit in account.get_json("memory/facts/search", q=query)["data"]],
        "documents": [hit["text"] for hit in account.get_json("documents/search", q=query)["data"]],
    }


def measure_recall(account, model, probes):
    """For each probe, return which of all the probes' texts are in its prompt, and the search results with its own.

    The prompt's wording and the order of irrelevant results may change between releases, so both are left out.
    """
    all_texts = sorted({text for probe in probes for text in probe.texts})
    measurements = {}
    for probe in probes:
        search_results = {
            search_name: sorted(hit for hit in hits if any(text in hit for text in probe.texts))
            for search_name, hits in search_memory(account, probe.question).items()
        }
        prompt = capture_prompt(account, model, probe)
        measurements[probe] = {"prompt": [text for text in all_texts if text in prompt], "search": search_results}
    return measurements


def check_expectations(measurements):
    """Assert that each probe recalled its `expected_texts`, and none of its excluded or forgotten ones."""
    for probe, measurement in measurements.items():
        prompt_texts = set(measurement["prompt"])
        assert prompt_texts & set(probe.texts) == set(probe.expected_texts), f"{probe}: {measurement}"
        assert not [text for text in probe.forgotten_texts if text in str(measurement)], f"{probe}: {measurement}"
