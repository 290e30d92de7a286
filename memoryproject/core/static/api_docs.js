// Swagger UI has a dark theme, but this layout has no toggle for it.
const darkQuery = matchMedia("(prefers-color-scheme: dark)");
darkQuery.onchange = () => document.documentElement.classList.toggle("dark-mode", darkQuery.matches);
darkQuery.onchange();

// Swagger UI gives its example selector no label, and its scrollable code blocks are not focusable.
new MutationObserver(() => {
  for (const select of document.querySelectorAll(".examples-select-element")) select.ariaLabel = "Example";
  for (const code of document.querySelectorAll("pre.microlight, .renderedMarkdown pre > code")) code.tabIndex = 0;
}).observe(document.body, { childList: true, subtree: true });
