from playwright.sync_api import expect

from stories.tests import mock_responses


def open_tab(page, name):
    page.get_by_role("navigation", name="This story").get_by_role("link", name=name).click()


def click_and_confirm(page, name):
    page.get_by_role("button", name=name).click()
    page.get_by_role("dialog").get_by_role("button", name=name).click()


def test_story_is_generated_revised_and_opens_cast_chat(site, visitor):
    page = visitor
    mock_responses.script_story_responses(site.model, revised=[2])
    page.get_by_role("link", name="Stories").click()
    page.get_by_role("link", name="New story").click()
    page.get_by_label("Title").fill("Saltmere")
    page.get_by_label("Premise").fill("The harbour light went out.")
    page.get_by_role("button", name="Create story").click()

    with site.model.pause_response(after_words=5, prompt_contains="Write chapter 2 of"):
        page.get_by_role("button", name="Write chapters 1 to 3").click()
        page.get_by_role("link", name="chapter 2", exact=True).click()
        expect(page.locator(".draft")).to_contain_text("Day")
    expect(page.locator(".flagged", has_text="We will come back")).to_contain_text("Ines has been guarded")

    page.get_by_role("link", name="See the revision").click()
    expect(page.locator("del")).to_contain_text(["Never mind"])
    click_and_confirm(page, "Undo the revision")
    expect(page.locator("article")).to_contain_text("Never mind the tide table,” Ines said")

    page.get_by_role("link", name="Saltmere").click()
    for choice in ["Too slow", "Too dark", "5 close"]:
        page.get_by_label(choice).check()
    page.get_by_label("A note").fill("More of Wren.")
    page.get_by_role("button", name="Write chapters 4 to 6").click()
    expect(page.get_by_role("heading", name="Checkpoint after chapter 6")).to_be_visible()
    assert any("The reader asks: More of Wren." in request.text for request in site.model.requests)

    open_tab(page, "Relationships")
    expect(page.locator(".web .tie")).to_have_count(12)
    page.get_by_role("slider").fill("1")
    expect(page.locator(".web .tie")).to_have_count(4)

    open_tab(page, "Ledger")
    page.get_by_role("link", name="Wren Okafor").click()
    page.get_by_label("As of the end of").select_option("2")
    page.get_by_role("button", name="Talk to them").click()
    expect(page.get_by_label("Message", exact=True)).to_be_visible()


def test_imported_manuscript_is_split_estimated_and_analysed(site, visitor):
    page = visitor
    mock_responses.script_story_responses(site.model)
    text = "".join(f"Chapter {number}\n\n{mock_responses.build_chapter_text(number)}\n\n" for number in (1, 2))
    page.goto(f"{site.url}/stories")
    page.get_by_label("Drop a manuscript").set_input_files(
        {"name": "Saltmere.txt", "mimeType": "text/plain", "buffer": text.encode()}
    )
    page.get_by_label("Change chapter 1").click()
    page.get_by_role("link", name="Split").click()
    page.get_by_label("Split before paragraph 3").click()
    expect(page.locator(".next")).to_contain_text("will read 3 chapters")
    expect(page.locator(".next")).to_contain_text("Estimated cost")

    page.get_by_role("button", name="Build the ledger").click()

    page.get_by_label("Where does the story go").fill("The light comes back.")
    page.get_by_role("button", name="Outline the next chapters").click()
    expect(page.get_by_role("button", name="Write chapters 4 to 6")).to_be_visible()
    open_tab(page, "Callbacks")
    expect(page.locator(".timeline svg circle.planted")).to_have_count(6)


def test_keyboard_exports_searches_edits_and_restores_chapter(site, visitor):
    page = visitor
    mock_responses.script_story_responses(site.model)
    text = "".join(f"Chapter {number}\n\n{mock_responses.build_chapter_text(number)}\n\n" for number in (1, 2))
    page.goto(f"{site.url}/stories")
    page.get_by_label("Drop a manuscript").set_input_files(
        {"name": "Saltmere.txt", "mimeType": "text/plain", "buffer": text.encode()}
    )
    page.get_by_text("More", exact=True).press("Enter")
    page.keyboard.press("ArrowDown")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.suggested_filename == "saltmere.docx"

    page.get_by_label("Search the book").fill("on day 2")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Chapter 2").press("Enter")
    expect(page.locator(":target")).to_contain_text("Ines said, on day 2")

    page.get_by_role("link", name="Edit").press("Enter")
    page.get_by_label("Text").fill("All gone.")
    page.get_by_role("button", name="Save").press("Enter")
    expect(page.locator("article")).to_have_text("All gone.")
    page.get_by_label("More for this chapter").press("Enter")
    page.get_by_role("link", name="Earlier versions").press("Enter")
    page.get_by_role("button", name="Bring it back").press("Enter")
    expect(page.locator("article")).to_contain_text("Ines said, on day 2")


def test_imported_manuscript_gets_rewritten_selection_and_flagged_contradiction(site, visitor):
    page, model = visitor, site.model
    evidence, error = "Her watch sank in the river.", "Ines wound her watch."
    mock_responses.script_story_responses(model)
    detail = mock_responses.build_detail("watch", "location", "lost in the river", evidence)
    model.queue_output("LedgerNotes", mock_responses.build_notes(codex=[detail]))
    model.queue_output(
        "ContinuityNotes", {"continuity_errors": [mock_responses.build_continuity_error(error, evidence, 1)]}
    )
    text = f"Chapter 1\n\nInes slipped. {evidence}\n\nChapter 2\n\nThe day was very nice.\n\n{error}"
    page.goto(f"{site.url}/stories")
    page.get_by_label("Drop a manuscript").set_input_files(
        {"name": "Saltmere.txt", "mimeType": "text/plain", "buffer": text.encode()}
    )
    page.get_by_role("button", name="Build the ledger").click()
    page.get_by_label("Where does the story go").wait_for()
    page.get_by_role("link", name="Chapter 2", exact=True).click()
    page.get_by_role("link", name="Edit").click()
    editor, suggestion = page.get_by_label("Text"), page.get_by_role("region", name="Suggestion")
    expect(page.get_by_role("complementary")).to_contain_text("lost in the river")
    expect(page.locator("#word-count")).to_have_text("9 words")

    editor.press("Control+Home")
    editor.press("Shift+End")
    page.get_by_label("Instruction").fill("More concrete.")
    model.queue_failure("overloaded", prompt_contains="More concrete.")
    page.get_by_role("button", name="Rewrite").click()
    expect(suggestion).to_contain_text("Your text is unchanged.")
    model.queue_reply("The day was bright and cold.", prompt_contains="More concrete.")
    with model.pause_response(after_words=4, prompt_contains="More concrete."):
        page.get_by_role("button", name="Rewrite").click()
        expect(suggestion.locator("ins")).to_contain_text("The day was")
        expect(page.get_by_role("button", name="Accept")).to_be_disabled()
    expect(suggestion.locator("del")).to_have_text("very nice.")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#autosave-status")).to_contain_text("Autosaved")

    page.reload()
    expect(editor).to_have_value(f"The day was bright and cold.\n\n{error}")
    page.get_by_role("button", name="Check continuity").click()
    expect(page.locator("#flags q")).to_have_text([error, evidence])
    page.get_by_role("button", name="Show in the text").click()
    page.keyboard.type("Ines missed her watch.")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("article")).to_have_text("The day was bright and cold. Ines missed her watch.")
    expect(page.get_by_text("autosaved changes")).to_have_count(0)
