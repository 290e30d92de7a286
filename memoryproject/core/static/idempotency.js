// The client side of core/idempotency.py. Plain forms get their key from the server, and htmx requests get it here.

// A request from the same element within this time after a response is the second half of a double click.
const DOUBLE_CLICK_MS = 500;

const createKey = () => crypto.getRandomValues(new Uint32Array(6)).join("").slice(0, 64).padEnd(16, "0");

const attempts = new WeakMap(); // Element -> { key, payload, expiresAt, unanswered }

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb !== "post") return;
  const payload = JSON.stringify([detail.path, ...detail.formData]);
  let attempt = attempts.get(detail.elt);
  if (!attempt || attempt.payload !== payload || attempt.expiresAt < performance.now()) {
    attempt = { key: createKey(), payload, expiresAt: Infinity };
    attempts.set(detail.elt, attempt);
  }
  detail.headers["Idempotency-Key"] = attempt.key;
});

// Without a response the key never expires, since the server may have applied the request.
document.addEventListener("htmx:sendError", ({ detail }) => {
  const attempt = attempts.get(detail.elt);
  if (attempt) attempt.unanswered = true;
});

document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
  const attempt = attempts.get(elt);
  if (!attempt || xhr.getResponseHeader("HX-Redirect")) return;
  attempt.expiresAt = performance.now() + DOUBLE_CLICK_MS;
  // A replay has no body to swap in, and the first response never arrived.
  if (attempt.unanswered && xhr.getResponseHeader("Idempotent-Replayed")) location.reload();
});

// A second submission would cancel the first response, which may show something only once, such as a new token.
// After a stale form is refused, it would also replace the other change before the user has seen the refusal.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const isPostButton = button?.type === "submit" && button.form?.matches("[method=post], [hx-post]");
  if (isPostButton && event.detail > 1) event.preventDefault();
});

// The same for the keyboard: htmx would queue the second submission, and send it with the updated revision.
document.addEventListener("htmx:confirm", (event) => {
  if (event.detail.elt.matches("form.htmx-request:has([name=revision])")) event.preventDefault();
});

// Submitting from a page that the Back button restored is a new submission.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const input of document.getElementsByName("idempotency_key")) input.value = createKey();
});
