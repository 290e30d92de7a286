// Streams a suggestion as a diff. The text changes only when the suggestion is accepted.

import { readEvents } from "../events.js";
import { parseErrorMessage, SERVER_UNREACHABLE_MESSAGE } from "../pages.js";
import { flushAutosave, form, postEditor } from "./autosave.js";

const { content } = form.elements;
const [panel, diffElement, statusElement, acceptButton, rejectButton, instruction] = [
  "suggestion",
  "suggestion-diff",
  "suggestion-status",
  "accept",
  "reject",
  "instruction",
].map((id) => document.getElementById(id));
const TAG_BY_KIND = { same: "span", del: "del", ins: "ins" };

// { before, selection, after, controller, text }, where `text` is set once the suggestion is complete.
let current = null;

const buildPart = ({ kind, text }) => Object.assign(document.createElement(TAG_BY_KIND[kind]), { textContent: text });

function showStatus(text, className = "") {
  Object.assign(statusElement, { textContent: text, className: `muted ${className}` });
}

async function requestSuggestion(button) {
  current?.controller.abort();
  const { value, selectionEnd: end } = content;
  const start = "needsSelection" in button.dataset ? content.selectionStart : end;
  const texts = { before: value.slice(0, start), selection: value.slice(start, end), after: value.slice(end) };
  const suggestion = (current = { ...texts, controller: new AbortController() });
  const insertion = buildPart({ kind: "ins", text: "" });
  diffElement.replaceChildren(buildPart({ kind: "del", text: texts.selection }), insertion);
  [panel.hidden, acceptButton.disabled] = [false, true];
  panel.focus();
  showStatus("Writing", "busy");
  try {
    await flushAutosave();
    // The API identifies a chapter by its number, and a stale one would give the model a later chapter's continuity.
    const { number } = await (await postEditor("edit/number")).json();
    const response = await fetch(`/api${form.dataset.storyUrl}/chapters/${number}/suggest`, {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-CSRFToken": form.elements.csrfmiddlewaretoken.value },
      body: JSON.stringify({ ...texts, mode: button.dataset.mode, instruction: instruction.value, stream: true }),
      signal: suggestion.controller.signal,
    });
    if (!response.ok) return showFailure(parseErrorMessage(await response.text()));
    for await (const [name, data] of readEvents(response)) {
      if (name === "error") return showFailure(data.error);
      if (name === "done") return showResult(suggestion, data);
      insertion.append(data.text);
      diffElement.scrollTop = diffElement.scrollHeight;
    }
    showFailure(SERVER_UNREACHABLE_MESSAGE);
  } catch (error) {
    // postEditor throws a plain Error, whose message is for the user.
    if (suggestion === current) showFailure(error.name === "Error" ? error.message : SERVER_UNREACHABLE_MESSAGE);
  }
}

const showFailure = (message) => showStatus(`${message} Your text is unchanged.`, "failed");

function showResult(suggestion, { text, diff, is_cut_off: isCutOff }) {
  suggestion.text = text;
  diffElement.replaceChildren(...diff.map(buildPart));
  diffElement.scrollTop = 0;
  acceptButton.disabled = false;
  showStatus(isCutOff ? "The model was cut off before the end." : "Ready");
}

// Returns where the selection starts now, or -1 if it was edited while the suggestion was open.
function locateSelection({ before, selection, after }) {
  const { value } = content;
  if (selection && value.startsWith(before + selection)) return before.length;
  if (selection && value.endsWith(selection + after)) return value.length - after.length - selection.length;
  if (selection) return value.indexOf(selection) === value.lastIndexOf(selection) ? value.indexOf(selection) : -1;
  if (value.startsWith(before)) return before.length;
  return value.endsWith(after) ? value.length - after.length : -1;
}

function acceptSuggestion() {
  const start = locateSelection(current);
  if (start < 0) return showStatus("You have changed that part since. Copy what you want, or ask again.", "failed");
  content.focus();
  content.setSelectionRange(start, start + current.selection.length);
  // Unlike setRangeText, this command can be undone with Ctrl+Z.
  if (!document.execCommand("insertText", false, current.text)) {
    content.setRangeText(current.text, content.selectionStart, content.selectionEnd, "end");
    content.dispatchEvent(new InputEvent("input", { bubbles: true, inputType: "insertText" }));
  }
  closeSuggestion();
}

function closeSuggestion() {
  current.controller.abort();
  [current, panel.hidden] = [null, true];
  content.focus();
}

for (const button of form.querySelectorAll("[data-mode]")) button.addEventListener("click", () => requestSuggestion(button));
acceptButton.addEventListener("click", acceptSuggestion);
rejectButton.addEventListener("click", closeSuggestion);
panel.addEventListener("keydown", (event) => event.key === "Escape" && closeSuggestion());
