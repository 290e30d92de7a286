// The chapter editor: word counts, the continuity check and the codex filter.

import { showToast } from "../pages.js";
import { form, postEditor } from "./autosave.js";
import "./suggestions.js";

const { content } = form.elements;
const checkButton = document.getElementById("check");
const flagList = document.getElementById("flags");

// Counts as stories/prose.py does: two Chinese or Japanese characters make one word.
function formatWordCount(text) {
  const count = (text.match(/\S+/g)?.length ?? 0) + Math.floor((text.match(/[\u3040-\u30ff\u4e00-\u9fff]/g)?.length ?? 0) / 2);
  return `${count.toLocaleString("en")} word${count === 1 ? "" : "s"}`;
}

function updateCounts() {
  const selection = content.value.slice(content.selectionStart, content.selectionEnd).trim();
  document.getElementById("word-count").textContent = formatWordCount(content.value);
  document.getElementById("selection-count").textContent = selection ? `${formatWordCount(selection)} selected` : "";
  for (const button of form.querySelectorAll("[data-needs-selection]")) button.disabled = !selection;
}

for (const name of ["input", "select", "selectionchange", "keyup", "pointerup"]) content.addEventListener(name, updateCounts);
form.addEventListener("reset", () => setTimeout(updateCounts));
// Until the cursor is placed, new text goes at the end.
content.setSelectionRange(content.value.length, content.value.length);
updateCounts();

checkButton.addEventListener("click", async () => {
  if (checkButton.matches(".busy")) return;
  checkButton.classList.add("busy");
  try {
    flagList.innerHTML = await (await postEditor("edit/check")).text();
  } catch (error) {
    showToast(error.message);
  } finally {
    checkButton.classList.remove("busy");
  }
});

flagList.addEventListener("click", ({ target }) => {
  const sentence = target.closest("[data-find]")?.dataset.find;
  if (!sentence) return;
  const start = content.value.indexOf(sentence);
  if (start < 0) return showToast("That sentence is no longer in the text.", "success");
  // A text area scrolls to its cursor when it gains focus, but not to a selection.
  content.setSelectionRange(start, start);
  content.focus();
  content.setSelectionRange(start, start + sentence.length);
  updateCounts();
});

document.getElementById("codex-filter")?.addEventListener("input", ({ target }) => {
  const query = target.value.trim().toLowerCase();
  for (const entry of document.querySelectorAll(".editor-entry")) entry.hidden = !entry.textContent.toLowerCase().includes(query);
});
