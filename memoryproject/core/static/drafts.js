// Keeps what is typed or chosen in any POST form until the server has applied it, or the user cancels.
// A draft is { fields, revision, submittedKey, editorUrl, savedAt }, and `fields` holds only those that were edited.

import { buildKey, consumeCookie, deleteDraft, listKeys, readFiles, writeFiles, writeText } from "./draft_store.js";

const APPLIED_COOKIE = "memoryproject_applied"; // Set by core/idempotency.py.
const MAX_AGE_MS = 30 * 24 * 3600 * 1000;
const TEXT_CONTROLS = "textarea, input:is(:not([type]), [type=text], [type=file]), [name=revision]";
const EXCLUDED_TYPES = ["password", "hidden", "submit", "button"];

const restoredForms = new WeakSet();
let isRestoring = false;

const getAction = (form) => new URL(form.getAttribute("hx-post") ?? form.getAttribute("action") ?? "", location).pathname;
const listControls = (form, name) => [...form.elements].filter((control) => control.name === name && control.type !== "hidden");
const isToggle = (control) => ["checkbox", "radio"].includes(control.type);

// Returns null for a form that keeps no draft. chat.js keeps the composer's, and a confirmation is never prefilled.
function getDraftKey(form) {
  if (!document.body.dataset.account || !form?.matches("form:is([method=post], [hx-post])")) return null;
  if (form.matches("#composer, [data-confirm], [data-drop]:not([data-keep-file])")) return null;
  if (!form.querySelector(TEXT_CONTROLS)) return null;
  // The row's id replaces the numbers in the URL, since a chapter's number can become another chapter's.
  const row = form.elements.revision?.value.match(/^[\w.]+\.[1-9]\d*(?=:)/)?.[0];
  return buildKey(`form:${row ? row + getAction(form).replace(/\d+/g, "") : getAction(form)}`);
}

const readDraft = (key) => (key ? JSON.parse(localStorage.getItem(key)) : null);
const updateDraft = (key, changes) => writeText(key, JSON.stringify({ ...readDraft(key), ...changes }));

// For a page that has stored the form's text on the server by other means.
export function discardDraft(form) {
  const key = getDraftKey(form);
  if (key) deleteDraft(key);
}

function saveControl(control) {
  const { form, name, type } = control;
  const key = getDraftKey(form);
  if (!key || !name || EXCLUDED_TYPES.includes(type)) return;
  const fields = readDraft(key)?.fields ?? {};
  if (type !== "file") {
    fields[name] = listControls(form, name).filter((item) => !isToggle(item) || item.checked).map((item) => item.value);
  }
  const editorUrl = form.getAttribute("hx-post");
  const revision = form.elements.revision?.value;
  if (!updateDraft(key, { fields, revision, editorUrl, submittedKey: null, savedAt: Date.now() })) return;
  if (type !== "file") return;
  const inputs = [...form.querySelectorAll("[type=file]")];
  writeFiles(key, Object.fromEntries(inputs.map((input) => [input.name, [...input.files]])));
}

// Returns whether any control changed.
function restoreField(form, name, values) {
  let hasChanged = false;
  // The list is read again each time, since an input event can append a control, as with alternate greetings.
  for (let index = 0, control; (control = listControls(form, name)[index]); index++) {
    const [property, value] = isToggle(control) ? ["checked", values.includes(control.value)] : ["value", values[index]];
    if (value === undefined || control[property] === value) continue;
    control[property] = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    revealControl(control);
    hasChanged = true;
  }
  return hasChanged;
}

function revealControl(control) {
  const details = control.closest("details");
  if (details) details.open = true;
}

async function restoreFiles(form, key) {
  let hasChanged = false;
  for (const [name, files] of Object.entries((await readFiles(key)) ?? {})) {
    const [input] = listControls(form, name);
    if (!input || !files.length || input.files.length) continue;
    const transfer = new DataTransfer();
    for (const file of files) transfer.items.add(file);
    input.files = transfer.files;
    hasChanged = true;
  }
  return hasChanged;
}

async function restoreForm(form) {
  const key = getDraftKey(form);
  const draft = readDraft(key);
  if (!draft || restoredForms.has(form)) return;
  restoredForms.add(form);
  // A drop form's file is stored only for a follow-up form, such as the one that asks for a manuscript's encoding.
  if (form.matches("[data-drop]")) return deleteDraft(key);

  isRestoring = true;
  const fieldResults = Object.entries(draft.fields).map(([name, values]) => restoreField(form, name, values));
  isRestoring = false;
  const hasRestoredText = fieldResults.includes(true);

  const { revision, idempotency_key: keyInput } = form.elements;
  const currentRevision = revision?.value;
  // A draft stays based on the revision it was typed against, until the server has reported the conflict.
  if (revision?.matches("[data-resubmission]")) updateDraft(key, { revision: currentRevision });
  else if (revision && draft.revision && hasRestoredText) revision.value = draft.revision;
  // If the response was lost, submitting the same values again must count as a repetition.
  if (keyInput && draft.submittedKey) keyInput.value = draft.submittedKey;

  if (form.querySelector("[type=file]")) await restoreFiles(form, key);
  if (hasRestoredText) showNotice(form, key, currentRevision);
}

function showNotice(form, key, currentRevision) {
  const notice = Object.assign(document.createElement("p"), { className: "muted", role: "status" });
  const button = Object.assign(document.createElement("button"), { type: "button", className: "small quiet", textContent: "Discard" });
  button.addEventListener("click", () => {
    form.reset();
    if (currentRevision) form.elements.revision.value = currentRevision;
    deleteDraft(key);
    notice.remove();
  });
  notice.append("Unsaved changes were restored. ", button);
  // A one-line form has no space for the notice.
  if (form.matches(".stack")) form.prepend(notice);
}

function reconcileSubmittedDrafts() {
  const appliedKey = consumeCookie(APPLIED_COOKIE);
  const refusedKey = document.querySelector("[data-refused-key]")?.dataset.refusedKey;
  // Some views report a refusal with a redirect and an error message.
  const hasError = Boolean(document.querySelector(".toast.error"));
  for (const key of listFormKeys()) {
    const { submittedKey, savedAt } = readDraft(key);
    if (Date.now() - savedAt > MAX_AGE_MS) deleteDraft(key);
    else if (!submittedKey) continue;
    else if (submittedKey === refusedKey) updateDraft(key, { submittedKey: null, revision: null });
    else if (submittedKey === appliedKey && hasError) updateDraft(key, { submittedKey: null });
    else if (submittedKey === appliedKey) deleteDraft(key);
  }
}

const listFormKeys = () => listKeys().filter((key) => /^draft:\d+:form:/.test(key));

function reopenInlineEditors() {
  for (const key of listFormKeys()) {
    const { editorUrl } = readDraft(key);
    if (editorUrl) document.querySelector(`[hx-get="${CSS.escape(editorUrl)}"]`)?.click();
  }
}

document.addEventListener("input", ({ target }) => isRestoring || saveControl(target));

document.addEventListener("submit", ({ target: form }) => {
  const key = getDraftKey(form);
  // Dropping a file fires no input event.
  if (key && form.matches("[data-drop]")) saveControl(form.querySelector("[type=file]"));
  if (readDraft(key)) updateDraft(key, { submittedKey: form.elements.idempotency_key?.value });
});

document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr, requestConfig } }) => {
  const key = requestConfig.verb === "post" && getDraftKey(elt);
  if (!readDraft(key)) return;
  if (xhr.status < 400) deleteDraft(key);
  else if (xhr.getResponseHeader("Form-Revision")) updateDraft(key, { revision: xhr.getResponseHeader("Form-Revision") });
});

// Uses the capture phase, because Cancel may remove the form.
document.addEventListener(
  "click",
  ({ target }) => {
    const key = getDraftKey(target.closest("[data-cancel], [data-discard]")?.closest("form"));
    if (key) deleteDraft(key);
  },
  true,
);

const restoreForms = () => document.querySelectorAll("form").forEach(restoreForm);

reconcileSubmittedDrafts();
document.addEventListener("htmx:afterSettle", restoreForms);
// By DOMContentLoaded, htmx and the page's scripts have added their listeners.
addEventListener("DOMContentLoaded", () => {
  restoreForms();
  reopenInlineEditors();
});
