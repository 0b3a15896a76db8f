// The page's answer to a preference. It is that of tradeoffs/limits.py, and a test holds the two together.

const TIE_BREAK = 1e-6, SLACK = 1e-6, LOWERING = 1e7;
const dot = (a, b) => a.reduce((sum, x, k) => sum + x * b[k], 0);
const rounded = (x) => Number(x.toPrecision(4));
const signed = (x) => String(rounded(x)).replace("-", "−");
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

// The shares, summing to 1, with the most utility that keep each row of `room` from 0 up. Null if there are none.
// This is the simplex method. One more variable lowers every floor, at a prohibitive price.
function bestShares(utility, room) {
  const count = utility.length, slacks = (k) => room.map((_, j) => Number(j === k));
  const rows = [...room.map((row, k) => [...row.map((x) => -x), -1, ...slacks(k), 0]), [...utility.map(() => 1), 0, ...slacks(-1), 1]];
  const gains = [...utility, -LOWERING, ...slacks(-1), 0], basis = rows.map((_, k) => count + 1 + k);
  const lowest = (values) => values.indexOf(Math.min(...values));
  function pivot(row, column) {
    rows[row] = rows[row].map((x, _, old) => x / old[column]);
    for (const other of [...rows, gains].filter((other) => other !== rows[row])) {
      const factor = other[column];
      other.forEach((x, j) => (other[j] = x - factor * rows[row][j]));
    }
    basis[row] = column;
  }
  pivot(room.length, 0);
  const worst = lowest(rows.map((row) => row.at(-1)));
  if (rows[worst].at(-1) < 0) pivot(worst, count);
  for (let turn = 0, column; turn < 1e4 && (column = gains.slice(0, -1).findIndex((gain) => gain > 1e-8)) >= 0; turn++) {
    pivot(lowest(rows.map((row) => (row[column] > 1e-9 ? row.at(-1) / row[column] : Infinity))), column);
  }
  const value = (column) => rows[basis.indexOf(column)]?.at(-1) ?? 0;
  return value(count) > 1e-9 ? null : utility.map((_, column) => (value(column) > 1e-4 ? value(column) : 0));
}

function mountTradeoffs(section, players) {
  const find = (selector) => section.querySelector(selector), all = (selector) => [...section.querySelectorAll(selector)];
  const data = JSON.parse(find("script").textContent), { returns, margins, widths } = data;
  const column = (table, k) => table.map((row) => row[k]);
  const low = data.objectives.map((_, k) => Math.min(...column(returns, k)));
  const span = low.map((x, k) => Math.max(...column(returns, k)) - x || 1);
  const weights = data.preference.map((x) => rounded(x / Math.max(...data.preference, 1))), floors = data.floors;
  const marks = (row) => all(`[id="point-${row}"]`), only = (row) => returns.map((_, index) => Number(index === row));

  let own = []; // the rows that the run itself acts by

  function answer() {
    const said = weights.map((x, k) => x * (data.say[k] ?? 1)), asked = said.some(Boolean) ? said : weights;
    const prices = asked.map((x, k) => x / dot(asked, span) + TIE_BREAK / span[k]);
    const utility = returns.map((row) => dot(row.map((x, k) => x - low[k]), prices));
    const room = floors.flatMap((floor, k) => floor === null ? [] :
      [returns.map((row, i) => (row[k] - (margins[i]?.[k] ?? 0) + SLACK * Math.abs(row[k]) - floor) / span[k])]);
    if (data.basis && room.length) return bestShares(utility, room);
    const allowed = utility.map((x, i) => (room.every((row) => row[i] >= 0) ? x : -1));
    return Math.max(...allowed) < 0 ? null : only(allowed.indexOf(Math.max(...allowed)));
  }

  function commands(row) {
    const run = JSON.stringify(data.folder) + (data.trust ? ", trust=True" : "");
    const start = `hmodrl eval ${quoted(data.folder.replace(/^-/, "./-"))}${data.trust ? " --trust" : ""}`;
    if (row === null) {
      const limits = floors.flatMap((floor, k) => (floor === null ? [] : [`${k}: ${floor}`])).join(", ");
      const keys = [`preference=[${weights}]`, `at_least=${limits ? `{${limits}}` : "null"}`];
      const needed = keys.slice(0, limits || data.limited ? 2 : 1).map(quoted).join(" ");
      return [`${start} ${needed}`, `agent = hmodrl.load(${run})\nagent.set_preference([${weights.join(", ")}]${limits && `, at_least={${limits}}`})`];
    }
    const point = data.points[row], [[key, number] = []] = Object.entries(data.overrides[row]);
    if (point !== null) return [`${start} --point ${point}`, `agent = hmodrl.load(${run}, point=${point})`];
    return [`${start} ${quoted(`${key}=${number}`)}`, `agent = hmodrl.load(${run}, overrides={${JSON.stringify(key)}: ${number}})`];
  }

  function watchButton(row) {
    const isOwn = data.basis && own.length === 1 && own[0] === row, episode = isOwn ? 0 : players.policies.indexOf(row);
    if (episode < 0) return element("span", `${data.titles[row]} is not recorded here: add --gif FILE to its command. `, "note");
    const button = element("button", `Watch ${data.titles[row]}`);
    button.onclick = () => (players.choose(episode), players.menu.scrollIntoView({ block: "start" }));
    return button;
  }

  // `picked` is the row whose mark was clicked, or null.
  function show(picked = null) {
    const shares = picked !== null ? only(picked) : weights.some(Boolean) ? answer() : null;
    const acting = returns.map((_, row) => row).filter((row) => shares?.[row]);
    returns.forEach((_, row) => marks(row).forEach((mark) => mark.classList.toggle("answers", acting.includes(row))));
    acting.flatMap(marks).forEach((mark) => mark.parentNode.append(mark));
    all(".objective").forEach((objective, k) => {
      const [weight, floor] = objective.querySelectorAll("output");
      [weight.textContent, floor.textContent] = [weights[k], floors[k] === null ? "no limit" : signed(floors[k])];
      const mean = shares && dot(shares, column(returns, k)), width = shares && widths.length && dot(shares, column(widths, k));
      const interval = width > 1e-6 * Math.abs(mean) ? ` (${signed(mean - width)} to ${signed(mean + width)})` : "";
      objective.querySelector(".expected").textContent = shares ? `expect ${signed(mean)}${interval}` : "";
    });
    const named = acting.map((row) => data.titles[row] + (acting[1] >= 0 ? ` in ${Math.round(100 * shares[row])}% of the episodes` : ""));
    const refusal = weights.some(Boolean) ? "No policy is known to keep these limits. Lower one." : "Give some objective a weight.";
    find(".answer").textContent = shares ? `${picked === null ? "The answer" : "You picked"}: ${named.join(", and ")}.` : refusal;
    find(".watch").replaceChildren(...(players ? acting.map(watchButton) : []));
    [find(".command").textContent, find(".python").textContent] = shares ? commands(picked ?? (data.basis ? null : acting[0])) : ["", ""];
    return acting;
  }

  all(".objective").forEach((objective, k) => {
    const [weight, floor] = objective.querySelectorAll("input");
    [weight.value, floor.value] = [weights[k], floors[k] === null ? 0 : Math.max((100 * (floors[k] - low[k])) / span[k], 1)];
    weight.oninput = () => ((weights[k] = weight.valueAsNumber), show());
    floor.oninput = () => ((floors[k] = floor.valueAsNumber ? rounded(low[k] + (span[k] * floor.valueAsNumber) / 100) : null), show());
  });
  returns.forEach((_, row) => marks(row).forEach((mark) => (mark.onclick = () => show(row))));
  own = show();
  show();
  function markPlayed() {
    const policy = players.policies[players.menu.selectedIndex], played = policy === null ? (data.basis ? own : []) : [policy];
    returns.forEach((_, row) => marks(row).forEach((mark) => mark.classList.toggle("played", played.includes(row))));
  }
  players?.menu.addEventListener("change", markPlayed);
  if (players) markPlayed();
}
