"""The codex: people, places, objects, rules and events, with the details that each chapter establishes."""
