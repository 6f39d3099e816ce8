// Gradio raises "Video not playable" for a format that the browser cannot show, though it can still be described.
// This keeps that error from Gradio, and marks the upload so that page.css shows a note instead.
for (const name of ["error", "loadstart"]) {
  window.addEventListener(
    name,
    (event) => {
      if (!event.target.matches?.("#upload video")) return;
      event.target.classList.toggle("unplayable", name === "error");
      if (name === "error") event.stopPropagation();
    },
    true,
  );
}
