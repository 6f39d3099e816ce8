// Runs once for the event list, which Gradio names `element`. A click seeks, and the playing event is marked.
const player = () => document.querySelector("#player video");

element.addEventListener("click", (click) => {
  const button = click.target.closest("button");
  if (button && player()) {
    // Just inside the event, so that rounding cannot show the last frame of the one before.
    player().currentTime = Number(button.dataset.start) + 0.01;
    player().play().catch(() => {}); // Rejected when a pause comes first.
    player().scrollIntoView({ block: "nearest", behavior: "smooth" });
  }
});

// Media events do not bubble, and each result brings a new player, so they are caught on the way down.
document.addEventListener(
  "timeupdate",
  ({ target }) => {
    if (target !== player()) return;
    for (const button of element.querySelectorAll("button")) {
      const { start, end } = button.dataset;
      button.setAttribute("aria-current", Number(start) <= target.currentTime && target.currentTime < Number(end));
    }
  },
  true,
);
