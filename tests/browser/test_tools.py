from playwright.sync_api import expect

from tests.support.site import call_api


def test_steps_appear_while_reply_runs_and_proposal_is_confirmed(site, visitor):
    call_api(visitor, "POST", "/api/memory/facts", {"content": "The user is allergic to walnuts."})
    site.model.queue_tool_calls(("list_facts", {}), ("forget_memory", {"query": "allergic to walnuts"}), text="")
    steps = visitor.locator(".tool-steps > li")

    with site.model.pause_response(prompt_contains="Nothing is forgotten yet") as pause:
        visitor.get_by_label("Message", exact=True).fill("Forget my walnut allergy.")
        visitor.get_by_role("button", name="Send").click()
        pause.wait()
        expect(steps).to_contain_text(["Looked up facts · 1 fact", "“allergic to walnuts” · 1 match"])

    confirm_button = visitor.get_by_role("button", name="Forget the ticked ones")
    confirm_button.wait_for(timeout=60_000)
    expect(steps).to_contain_text(["Looked up facts · 1 fact", "Looked for what to forget · 1 match"])
    assert len(call_api(visitor, "GET", "/api/memory/facts")["data"]) == 1
    confirm_button.click()
    visitor.get_by_text("Forgotten.", exact=True).wait_for()
    assert call_api(visitor, "GET", "/api/memory/facts")["data"] == []
