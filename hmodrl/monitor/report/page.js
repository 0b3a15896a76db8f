// Only the chosen run is shown. No control keeps its value over Back, so none can disagree with its section.

function showRun(chosen) {
  document.querySelectorAll("article").forEach((run, index) => (run.hidden = index !== chosen));
}

for (const run of document.querySelectorAll("article")) {
  const episodes = run.querySelector(".episodes"), tradeoffs = run.querySelector(".tradeoffs");
  const players = episodes && mountEpisodes(episodes);
  if (tradeoffs) mountTradeoffs(tradeoffs, players);
}
document.querySelector("#chosen")?.addEventListener("change", (event) => showRun(event.target.selectedIndex));
