// The matrix of the overview. Its filters and its order live in the URL, and users' text is only ever text.
"use strict";

(() => {
  const PAGE_ROWS = 100; // Thousands of rows at once would make every keystroke slow.
  const LATEST_COLUMNS = 8;
  const FILTERS = ["suite", "verdict", "runner", "arch", "change"];
  const SEARCHES = ["q", "signature"];
  const URGENCY = ["worse", "suspect", "fail", "flaky", "error", "better", "known flaky", "known fail", "pass", "skip"];
  const CHANGES = { worse: "▲ worse", suspect: "△ suspect", better: "▼ better" };

  const { columns, rows, signatures } = JSON.parse(document.getElementById("data").textContent);
  const panel = document.getElementById("matrix");
  const form = panel.querySelector("form");
  const table = panel.querySelector("table");
  const [status, more, reset] = ["status", "more", "reset"].map((id) => document.getElementById(id));
  const frame = table.parentElement;
  let state, limit;

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  // A cell shows a command's latest run, but its colour and its order go by all the runs since the rate last changed.
  function rateOf(cell) {
    if (!Array.isArray(cell)) return -1;
    const [hits, runs, , , overallRate] = cell;
    return overallRate ?? hits / runs;
  }

  function shade(rate) {
    return rate === 0 ? 0 : rate < 0.1 ? 1 : rate < 0.5 ? 2 : rate < 1 ? 3 : 4;
  }

  function cellOf(cell) {
    if (cell === undefined) return element("td", { className: "absent", title: "Not run" }, "–");
    if (!Array.isArray(cell)) {
      return element("td", {}, element("span", { className: `cell ${cell === "skipped" ? "skip" : "error"}` }, cell));
    }
    const [hits, runs, runsThatHit, storedRuns] = cell;
    const box = element("span", { className: `cell r${shade(rateOf(cell))}` }, `${hits}/${runs}`);
    if (storedRuns) {
      box.title = "The latest run. A command's runs are never summed.";
      box.append(element("small", {}, `hit in ${runsThatHit} of ${storedRuns} runs`));
    }
    return element("td", {}, box);
  }

  function rowOf(row, shown) {
    const name = element("a", { className: "name", href: row.page, title: row.title }, row.title);
    const kind = element("span", { className: `kind${row.simulated ? " simulated" : ""}` }, row.runner);
    const badge = element("span", { className: `badge ${row.verdict ?? "quiet"}` }, row.verdict ?? "no verdict");
    const verdict = element("td", {}, badge);
    if (row.xfail) verdict.append(element("span", { className: "trend quiet", title: "A known failure" }, "xfail"));
    if (row.change) verdict.append(element("span", { className: `trend ${row.change}` }, CHANGES[row.change]));
    const head = element("th", { scope: "row" }, element("div", {}, name, kind));
    const cells = shown.map((column) => cellOf(row.cells[column.rank]));
    cells.forEach((cell, index) => (cell.dataset.label = shown[index].label)); // A phone has no column heads.
    return element("tr", {}, head, verdict, ...cells);
  }

  function order() {
    const sort = state.get("sort") ?? "verdict";
    return { key: sort.replace(/^-/, ""), reversed: sort.startsWith("-") };
  }

  function urgency(row) {
    const ranks = [row.change, row.xfail ? `known ${row.verdict}` : row.verdict].map((word) => URGENCY.indexOf(word));
    return Math.min(URGENCY.length, ...ranks.filter((rank) => rank >= 0));
  }

  // The first press puts the worst first, or the names in order.
  function comparison(key) {
    if (key === "case") return () => 0;
    const column = columns.find((each) => each.sortKey === key);
    if (column) return (a, b) => rateOf(b.cells[column.rank]) - rateOf(a.cells[column.rank]);
    return (a, b) => urgency(a) - urgency(b) || rateOf(b.cells[b.newest]) - rateOf(a.cells[a.newest]);
  }

  function headerOf(sortKey, text, detail = "", title = "") {
    const { key, reversed } = order();
    const button = element("button", { type: "button", title }, text);
    if (detail) button.append(element("small", {}, detail));
    button.dataset.sort = sortKey;
    const header = element("th", { scope: "col" }, button);
    if (key === sortKey) header.ariaSort = reversed === (key === "case") ? "descending" : "ascending";
    return header;
  }

  function matching() {
    const words = (state.get("q") ?? "").toLowerCase().split(/\s+/);
    const chosen = FILTERS.filter((name) => state.has(name));
    const signature = signatures.indexOf(state.get("signature"));
    return rows.filter(
      (row) =>
        (!row.searchOnly || state.has("q")) &&
        (!state.has("signature") || row.signatures.includes(signature)) &&
        chosen.every((name) => row[name] === state.get(name)) &&
        words.every((word) => row.text.includes(word)),
    );
  }

  function columnsFor(found) {
    const used = columns.filter((column) => found.some((row) => column.rank in row.cells));
    if (state.get("toolchains") === "all") return used;
    // The toolchains that give the rows their verdicts come first, and then those that ran last.
    const current = new Set(found.map((row) => row.newest));
    const latest = used
      .filter((each) => !each.none)
      .sort((a, b) => current.has(b.rank) - current.has(a.rank) || b.lastRun - a.lastRun)
      .slice(0, LATEST_COLUMNS);
    return used.filter((each) => each.none || latest.includes(each));
  }

  function draw() {
    const { key, reversed } = order();
    const found = matching().sort(comparison(key));
    if (reversed) found.reverse();
    const shown = columnsFor(found);
    const headers = shown.map((each) => headerOf(each.sortKey, each.label, each.version, each.names.join(", ")));
    table.tHead.replaceChildren(element("tr", {}, headerOf("case", "Case"), headerOf("verdict", "Verdict"), ...headers));
    table.tBodies[0].replaceChildren(...found.slice(0, limit).map((row) => rowOf(row, shown)));
    const count = (number) => number.toLocaleString("en");
    const part = found.length > limit ? `The first ${count(limit)} of ` : "";
    const having = state.has("signature") ? ` with the signature “${state.get("signature")}”` : "";
    status.textContent = found.length
      ? `${part}${count(found.length)} case${found.length === 1 ? "" : "s"}${having}`
      : "No case matches.";
    more.hidden = found.length <= limit;
    reset.hidden = ![...SEARCHES, ...FILTERS].some((name) => state.has(name));
    placeColumnHeads();
  }

  function placeColumnHeads() {
    const wide = frame.classList.toggle("wide", table.offsetWidth > frame.offsetWidth);
    const scrolledPast = Math.min(-frame.getBoundingClientRect().top, table.tBodies[0].offsetHeight);
    table.tHead.style.translate = wide && scrolledPast > 0 ? `0 ${scrolledPast}px` : "";
  }

  function showUrl() {
    state = new URLSearchParams(location.search);
    limit = history.state?.limit ?? PAGE_ROWS;
    fillForm();
    draw();
    showNewestColumn();
  }

  function update(changes) {
    for (const [name, value] of Object.entries(changes)) value ? state.set(name, value) : state.delete(name);
    history.replaceState(null, "", location.pathname + (state.toString() && `?${state}`));
    limit = PAGE_ROWS;
    draw();
  }

  function showNewestColumn() {
    frame.scrollLeft = table.offsetWidth;
  }

  function fillForm() {
    for (const name of FILTERS) {
      const values = new Set([...rows.map((row) => row[name]), state.get(name)].filter(Boolean));
      const options = [...values].sort().map((value) => new Option(value, value));
      form.elements[name].replaceChildren(new Option("All", ""), ...options);
    }
    for (const field of form.elements) field.value = state.get(field.name) ?? "";
    form.elements.toolchains.parentElement.hidden = columns.filter((each) => !each.none).length <= LATEST_COLUMNS;
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    update({ [target.name]: target.value });
    showNewestColumn();
  });
  table.tHead.addEventListener("click", ({ target }) => {
    const pressed = target.closest("button")?.dataset.sort;
    if (!pressed) return;
    const { key, reversed } = order();
    update({ sort: pressed === key && !reversed ? `-${pressed}` : pressed });
    [...table.tHead.querySelectorAll("button")].find((button) => button.dataset.sort === pressed).focus();
  });
  more.addEventListener("click", () => {
    const firstNew = limit;
    limit *= 2;
    draw();
    table.tBodies[0].rows[firstNew].querySelector("a").focus();
    // On Back the browser restores the position, but only if the same rows are there again.
    history.replaceState({ limit }, "");
  });
  addEventListener("popstate", showUrl);
  addEventListener("resize", placeColumnHeads);
  addEventListener("scroll", placeColumnHeads);
  reset.addEventListener("click", () => {
    update(Object.fromEntries([...SEARCHES, ...FILTERS].map((name) => [name, ""])));
    fillForm();
    form.elements.q.focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, select")) {
      event.preventDefault();
      form.elements.q.focus();
    }
  });

  for (const column of columns) column.sortKey = `on:${column.label}`;
  for (const row of rows) {
    row.title = `${row.case} ${row.test}`.trim();
    row.text = [row.title, ...row.signatures.map((index) => signatures[index])].join("\n").toLowerCase();
  }
  panel.hidden = false;
  showUrl();
})();
