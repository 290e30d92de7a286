"""A fake `MemorySource` whose results, failures and latency the tests control."""

import threading

from conversations.memory import Memory, MemoryDescription


class FakeSource:
    slot = "turn"
    max_tokens = 300

    def __init__(self, name):
        self.name, self.title = name, name.title()
        self.reset()

    def reset(self):
        self.texts_by_ref, self.contexts, self.failing_step = {}, [], None
        self.unblocked = threading.Event()
        self.unblocked.set()

    def find_memories(self, context, token_budget):
        self.contexts.append(context)
        self.unblocked.wait(30)
        if self.failing_step == "recall":
            raise RuntimeError("Injected failure in recall.")
        return [Memory(ref, text) for ref, text in self.texts_by_ref.items()]

    def render_section(self, context, memories):
        if self.failing_step == "render":
            raise RuntimeError("Injected failure in render.")
        return "\n".join(memory.text for memory in memories)

    def describe_refs(self, owner, refs):
        return {
            ref: MemoryDescription("Note", text, "/notes") for ref, text in self.texts_by_ref.items() if ref in refs
        }

    def forget_ref(self, owner, ref):
        del self.texts_by_ref[ref]

    def resolve_keys(self, owner_id, refs):
        return {}


primary, secondary = FakeSource("primary"), FakeSource("secondary")
