// Persists the composer's unsent text. A message that the server has stored is never restored as a draft.

import { buildKey, writeText } from "../draft_store.js";

const composer = document.getElementById("composer");
const input = composer.elements.content;
// A request that a reload interrupted may not have committed yet, so the check is retried.
const SENT_CHECK_DELAYS_MS = [0, 1000, 4000];

const getDraftKey = () => buildKey(location.pathname);
const getPendingKey = () => buildKey(`pending:${location.pathname}`);
const readPendingSend = () => JSON.parse(localStorage.getItem(getPendingKey()));

export function setDraft(text) {
  if (input.value !== text) input.value = text;
  if (text) writeText(getDraftKey(), text);
  else deleteStoredDraft();
}

export function deleteStoredDraft() {
  localStorage.removeItem(getDraftKey());
  localStorage.removeItem(getPendingKey());
}

// Returns the idempotency key for sending `text`. Until that send is confirmed, the same text gets the same key.
export function beginSend(text) {
  const pending = readPendingSend();
  if (pending?.text === text) return pending.key;
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  writeText(getPendingKey(), JSON.stringify({ key, text }));
  return key;
}

// Removes the sent `text` from the input, and keeps anything typed after it.
export function confirmSend(text) {
  localStorage.removeItem(getPendingKey());
  setDraft(input.value.startsWith(text) ? input.value.slice(text.length) : input.value);
}

// Asks the server about a send whose response never arrived.
async function resolvePendingSend() {
  const pending = readPendingSend();
  for (const delay of pending ? SENT_CHECK_DELAYS_MS : []) {
    await new Promise((resolve) => setTimeout(resolve, delay));
    const url = `${composer.dataset.sentUrl}?${new URLSearchParams({ key: pending.key })}`;
    const result = await fetch(url).then((response) => response.json()).catch(() => null);
    if (readPendingSend()?.key !== pending.key) return;
    if (result?.sent) return confirmSend(pending.text);
  }
}

input.addEventListener("input", () => setDraft(input.value));

// Another tab on this chat changed or sent the draft that this one shows.
addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (key === getDraftKey() && input.value === oldValue) input.value = newValue ?? "";
});

input.value ||= localStorage.getItem(getDraftKey()) ?? "";
resolvePendingSend();
