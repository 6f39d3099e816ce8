// Runs once for the player's block, which Gradio names `element`. Its content changes with each result.
element.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  const video = element.querySelector("video");
  // Just inside the event, so that rounding cannot show the last frame of the one before.
  video.currentTime = Number(button.dataset.start) + 0.01;
  video.play().catch(() => {}); // Rejected when a pause comes first.
  video.scrollIntoView({ block: "nearest", behavior: "smooth" });
});

// Media events do not bubble, so this catches them on the way down.
element.addEventListener(
  "timeupdate",
  ({ target: { currentTime } }) => {
    for (const button of element.querySelectorAll("button")) {
      const { start, end } = button.dataset;
      button.setAttribute("aria-current", Number(start) <= currentTime && currentTime < Number(end));
    }
  },
  true,
);

// Gradio patches the old element, on which the browser would go on showing the last video's caption.
watch("value", () => {
  const video = element.querySelector("video");
  video?.replaceWith(video.cloneNode(true));
});
