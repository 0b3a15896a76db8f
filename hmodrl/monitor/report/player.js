const STEP_MILLISECONDS = 100;
const TIMELINE_STEPS = 200; // at a time
const percent = (share) => `${100 * Math.min(Math.max(share, 0), 1)}%`;
const written = (x) => (Math.abs(x) >= 1e5 || (x && Math.abs(x) < 0.001) ? x.toExponential(0) : Math.abs(x) < 0.1 ? x.toFixed(3) : x);

function showModule(row, [accumulator, threshold, fired, inControl, values], column) {
  const closed = threshold === null;
  row.classList.toggle("winner", Boolean(inControl));
  row.classList.toggle("closed", closed);
  row.querySelector(".bar").style.width = percent(accumulator ?? inControl);
  const mark = row.querySelector(".threshold");
  mark.hidden = closed || accumulator === null;
  mark.style.left = percent(threshold);
  const state = closed ? "closed" : inControl ? "acts" : fired ? "fired" : "";
  row.querySelector(".state").textContent = state;
  row.querySelector(".track").title = accumulator === null ? "" : `${accumulator} against ${threshold ?? "closed"}`;
  const numbers = values.filter(Number.isFinite), low = Math.min(...numbers), high = Math.max(...numbers);
  row.querySelectorAll(".value").forEach((cell, index) => {
    const value = values[index] ?? "";
    cell.textContent = Number.isFinite(value) ? written(value) : value;
    cell.style.setProperty("--heat", percent(high > low && Number.isFinite(value) ? 0.3 * ((value - low) / (high - low)) ** 2 : 0));
    cell.classList.toggle("chosen", Boolean(inControl) && index === column);
  });
}

// The slider's last position is the moment after the last step.
function mountPlayer(player, data, { frames, floor }) {
  const find = (selector) => player.querySelector(selector);
  const slider = find("input"), last = Number(slider.max), width = Math.min(TIMELINE_STEPS, last);
  const showPlan = data.routes && mountPlan(find(".plan"), data, floor);
  let timer = null, start = 0;

  function show(wanted) {
    slider.value = wanted;
    const step = slider.valueAsNumber, over = step === last;
    if (find(".frame")) find(".frame").src = frames[data.frames[Math.min(step, data.frames.length - 1)]];
    find(".sees").textContent = over ? "" : at(data.sees, step);
    find(".parts").textContent = at(data.parts, step);
    find("output").textContent = `step ${step}\nreturn ${data.earned[step]}`;
    if (step < start || step >= start + width) start = Math.min(step - (step % width), last - width);
    player.querySelectorAll(".timeline svg").forEach((lane) => lane.setAttribute("viewBox", `${start} -0.1 ${width} 1.65`));
    find(".timeline").style.setProperty("--at", Math.min((step - start + 0.5) / width, 1));
    find(".span").textContent = `Steps ${start} to ${start + width - 1}.`;
    showPlan?.(step, over);
    const ending = `${data.ended ? "The episode is over" : "The page shows no more"}. The values are those of step ${last - 1}.`;
    player.querySelectorAll(".layer").forEach((layer, index) => {
      const now = at(data.layers[index], step);
      layer.querySelector(".output").textContent = now.output;
      layer.querySelector(".why").textContent = over ? ending : now.text;
      layer.querySelectorAll(".module").forEach((row, number) => showModule(row, now.modules[number], now.column));
    });
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    find(".play").textContent = "Play";
  }

  function play() {
    if (slider.valueAsNumber === last) show(0);
    const next = () => (slider.valueAsNumber < last && player.offsetParent ? show(slider.valueAsNumber + 1) : pause());
    timer = setInterval(next, STEP_MILLISECONDS);
    find(".play").textContent = "Pause";
  }

  function seek(step) {
    pause();
    show(step);
  }

  function toChange(direction) {
    const winners = (step) => data.layers.map((layer) => at(layer, step).modules.findIndex((m) => m[3]));
    const key = (step) => [...winners(step), data.routes && at(data.routes, step).legs[0]?.[0]].join();
    let step = slider.valueAsNumber + direction;
    while (step > 0 && step < last && key(step) === key(step - 1)) step += direction;
    seek(step);
  }

  slider.oninput = () => seek(slider.valueAsNumber);
  find(".play").onclick = () => (timer ? pause() : play());
  find(".back").onclick = () => toChange(-1);
  find(".on").onclick = () => toChange(1);
  find(".timeline").onpointerdown = find(".timeline").onpointermove = (event) => {
    const box = find(".timeline svg").getBoundingClientRect();
    const share = (event.clientX - box.left) / box.width;
    if (event.buttons && share >= 0 && share < 1) seek(start + Math.floor(share * width));
  };
  addEventListener("keydown", (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move && player.offsetParent && !event.target.matches("input, select")) seek(slider.valueAsNumber + move);
  });
  show(0);
}

// Gives the policy of each episode, the function that shows one, and the menu whose `change` tells of that.
function mountEpisodes(section) {
  const data = JSON.parse(section.querySelector("script").textContent);
  const menu = section.querySelector("select"), players = [...section.querySelectorAll(".player")];
  players.forEach((player, index) => mountPlayer(player, data.episodes[index], data));
  menu.addEventListener("change", () => players.forEach((player, index) => (player.hidden = index !== menu.selectedIndex)));
  function choose(index) {
    menu.selectedIndex = index;
    menu.dispatchEvent(new Event("change"));
  }
  choose(0);
  return { policies: data.episodes.map((episode) => episode.policy), choose, menu };
}
