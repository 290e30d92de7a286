// Saves the editor's text to the server as it changes, without publishing it.

import { discardDraft } from "../drafts.js";
import { parseErrorMessage, SERVER_UNREACHABLE_MESSAGE, showToast } from "../pages.js";

const DELAY_MS = 1000;
const RETRY_MS = 5000;

export const form = document.getElementById("editor");
const statusElement = document.getElementById("autosave-status");
const discardButton = document.getElementById("discard");
const discardForm = document.getElementById("discard-form");
const { title, content, autosave: idInput, autosave_revision: revisionInput } = form.elements;

const serializeText = () => JSON.stringify([title.value, content.value]);
let storedText = serializeText();
let timer = null;
let pendingRequest = null;
let isLeaving = false;
const isDirty = () => serializeText() !== storedText;

// Returns the response to posting the editor's fields, or throws an error whose message is for the user.
export async function postEditor(action) {
  const body = new URLSearchParams(new FormData(form));
  body.delete("idempotency_key"); // It belongs to Save.
  const url = `${form.dataset.storyUrl}/chapters/${form.dataset.number}/${action}`;
  const response = await fetch(url, { method: "POST", body, headers: { "HX-Request": "true" } }).catch(() => null);
  if (!response?.ok) throw new Error(response ? parseErrorMessage(await response.text()) : SERVER_UNREACHABLE_MESSAGE);
  return response;
}

function showStatus(text, hasFailed = false) {
  statusElement.textContent = text && `· ${text}`;
  statusElement.classList.toggle("failed", hasFailed);
}

function scheduleAutosave(delay = DELAY_MS) {
  timer ??= setTimeout(flushAutosave, delay);
}

async function sendAutosave() {
  const [sentText, previousId] = [serializeText(), Number(idInput.value)];
  try {
    const { id, revision, number } = await (await postEditor("autosave")).json();
    [idInput.value, revisionInput.value, form.dataset.number, storedText] = [id, revision, number, sentText];
    discardButton.hidden = false;
    if (previousId && previousId !== id) showToast("This chapter has changed in another tab. Both texts are kept.", "warning");
    if (isDirty()) return scheduleAutosave();
    discardDraft(form); // The browser's copy is only for text that the server lacks.
    showStatus("Autosaved");
  } catch (error) {
    showStatus(`Not autosaved. ${error.message}`, true);
    scheduleAutosave(RETRY_MS);
  }
}

export async function flushAutosave() {
  clearTimeout(timer);
  timer = null;
  while (pendingRequest) await pendingRequest;
  if (!isDirty() || isLeaving) return;
  pendingRequest = sendAutosave().finally(() => (pendingRequest = null));
  await pendingRequest;
}

form.addEventListener("input", (event) => {
  if (![title, content].includes(event.target)) return;
  // Text that drafts.js restores may be older than the loaded autosave, so it must not replace that one.
  if (!event.isTrusted && !event.inputType) idInput.value = 0;
  isLeaving = false;
  if (!statusElement.matches(".failed")) showStatus("");
  scheduleAutosave();
});
form.addEventListener("reset", () => scheduleAutosave());

// Save and Discard name the autosave that they end, so they wait until a request in flight has returned it.
for (const submittedForm of [form, discardForm]) {
  submittedForm.addEventListener("submit", async (event) => {
    discardForm.action = `${form.dataset.storyUrl}/autosaves/${idInput.value}/delete`;
    discardForm.elements.autosave_revision.value = revisionInput.value;
    if (!pendingRequest) return;
    event.preventDefault();
    event.stopPropagation();
    await pendingRequest;
    submittedForm.requestSubmit();
  });
}
addEventListener("submit", (event) => (isLeaving = !event.defaultPrevented && [form, discardForm].includes(event.target)));
document.addEventListener("visibilitychange", flushAutosave);
addEventListener("beforeunload", (event) => isDirty() && !isLeaving && event.preventDefault());

// A link leaves the page once the text is stored, so that the browser need not ask.
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href]:not([target])");
  if (!link || !isDirty() || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await flushAutosave();
  location.assign(link.href);
});
