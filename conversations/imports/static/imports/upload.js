// Show upload progress, because a large archive can take minutes.
const progressBar = document.getElementById("sent");
progressBar.closest("form").addEventListener("htmx:xhr:progress", ({ detail }) => {
  if (detail.total) progressBar.value = detail.loaded / detail.total;
});
