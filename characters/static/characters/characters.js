import { parseErrorMessage, SERVER_UNREACHABLE_MESSAGE } from "../pages.js";

const createElement = (tag, className, textContent = "") => Object.assign(document.createElement(tag), { className, textContent });

function postField(url, form, name, value) {
  const body = new FormData();
  body.append("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
  body.append(name, value);
  return fetch(url, { method: "POST", body, headers: { "HX-Request": "true" } });
}

// Send one request per file, so that a large selection stays within the request size limit.
document.getElementById("upload")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const files = [...form.elements.file.files];
  const [progress, report] = [form.querySelector("progress"), document.getElementById("report")];
  Object.assign(progress, { hidden: false, max: files.length, value: 0 });
  report.replaceChildren();
  for (const file of files) {
    const response = await postField(location.pathname, form, "file", file).catch(() => null);
    if (response?.ok) report.insertAdjacentHTML("beforeend", await response.text());
    else report.append(createElement("p", "notice error", `${file.name}: ${response ? parseErrorMessage(await response.text()) : SERVER_UNREACHABLE_MESSAGE}`));
    progress.value += 1;
  }
  report.prepend(...report.querySelectorAll(".error"));
  progress.hidden = true;
  form.reset();
  htmx.ajax("GET", location.pathname, { target: "#listing", select: "#listing", swap: "outerHTML" });
});

document.getElementById("choose")?.addEventListener("click", () => document.getElementById("upload").elements.file.click());

document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-grows]:last-child")) return;
  target.after(Object.assign(target.cloneNode(), { value: "" }));
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-move]");
  if (!button) return;
  const prompt = button.closest(".prompt");
  if (button.dataset.move === "up") prompt.previousElementSibling?.before(prompt);
  else if (prompt.nextElementSibling?.querySelector("[data-move]")) prompt.nextElementSibling.after(prompt);
  button.focus();
  document.querySelectorAll(".prompt:has([data-move]) [name$=ORDER]").forEach((input, index) => (input.value = index + 1));
});

const totalLabel = document.getElementById("token-total");
const countedFields = [...document.querySelectorAll("[data-tokens]")];

function renderTokenCounts() {
  for (const field of countedFields) field.parentNode.querySelector(".tokens").textContent = `${field.dataset.tokens} tokens`;
  totalLabel.textContent = `About ${countedFields.reduce((sum, field) => sum + Number(field.dataset.tokens), 0)} tokens`;
}

for (const field of countedFields) {
  let debounceTimer;
  field.parentNode.prepend(createElement("span", "tokens muted"));
  field.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(async () => {
      const response = await postField(totalLabel.dataset.url, field.form, field.name, field.value).catch(() => null);
      if (response?.ok) field.dataset.tokens = (await response.json())[field.name];
      renderTokenCounts();
    }, 300);
  });
}
if (totalLabel) renderTokenCounts();
