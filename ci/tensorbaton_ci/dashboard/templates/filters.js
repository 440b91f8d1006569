// Shows and counts the entries that match the filters. See parts.html.j2 for what the attributes mean.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// These words ask for a status, and not for a name that happens to hold them.
const TAGS = new Map([
  ...["failed", "known", "crashed", "timeout", "passed", "not-run", "slower", "faster"].map((tag) => [tag, tag]),
  ...["fail", "fails", "failing", "failure", "failures"].map((word) => [word, "failed"]),
  ["hung", "timeout"],
  ["skipped", "not-run"],
]);

// More rows than this would take seconds to lay out, at each key.
const MOST_ROWS_OPENED = 1000;

const entries = all("[data-text]").map((element) => ({
  element,
  text: `${element.dataset.text} ${element.parentElement.dataset.words ?? ""}`.toLowerCase(),
  tags: element.dataset.tags.split(" "),
  subjects: element.dataset.subjects ? JSON.parse(element.dataset.subjects) : [element.dataset.subject],
}));
const groups = all("[data-group]");
const folds = groups.filter((group) => group.matches("details, tbody"));
const counters = all("[data-count]").map((element) => ({
  element,
  forms: JSON.parse(element.dataset.forms),
  counted: all(element.dataset.count, element.closest("[data-scope]") ?? document),
}));

const isOpen = (element) => element.open ?? element.classList.contains("open");
const isFiltering = () => Boolean(filters.q.value.trim() || filters.contract.value || filters.impl.value || filters.notable.checked);

function setOpen(element, open) {
  if (element.matches("details")) {
    element.open = open;
  } else {
    element.classList.toggle("open", open);
    element.querySelector("button")?.setAttribute("aria-expanded", open);
  }
}

// How the reader had left each fold, while a filter holds them all open.
let foldsBefore = null;

function applyFilters() {
  const words = filters.q.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [contract, subject, notable] = [filters.contract.value, filters.impl.value, filters.notable.checked];
  for (const { element, text, tags, subjects } of entries) {
    const matches =
      words.every((word) => (TAGS.has(word) ? tags.includes(TAGS.get(word)) : text.includes(word))) &&
      (!contract || element.dataset.contract === contract) &&
      (!subject || subjects.includes(subject)) &&
      (!notable || "notable" in element.dataset);
    element.classList.toggle("out", !matches);
  }
  for (const element of all("[data-of]")) element.hidden = Boolean(subject) && element.dataset.of !== subject;
  for (const cell of all(".detail > td")) cell.colSpan = subject ? 2 : cell.closest("table").rows[0].cells.length;

  const noneLeft = (part) => Boolean(part.querySelector("[data-text]") && !part.querySelector("[data-text]:not(.out)"));
  for (const group of groups) group.classList.toggle("out", noneLeft(group));
  for (const notice of all(".no-match")) notice.hidden = !noneLeft(notice.parentElement);

  if ((words.length || contract || notable) && all(".rule:not(.out)").length <= MOST_ROWS_OPENED) {
    foldsBefore ??= folds.map(isOpen);
    for (const fold of folds) setOpen(fold, true);
  } else {
    foldsBefore?.forEach((open, at) => setOpen(folds[at], open));
    foldsBefore = null;
  }
  document.body.classList.toggle("filtering", isFiltering());
  filters.clear.disabled = !isFiltering();
  counters.forEach(recount);
  all("[data-first]").forEach(shorten);
  redrawCharts();
}

function recount({ element, forms, counted }) {
  const number = counted.filter((one) => !one.classList.contains("out")).length;
  element.textContent = forms[Math.min(number, 2)].replace("#", number.toLocaleString("en"));
  const holder = element.closest("[data-counted]") ?? element;
  holder.hidden = !element.textContent;
  holder.style.setProperty("--count", number);
}

// A list shows its first rows until the reader asks for all, or narrows it with a filter.
function shorten(list) {
  const rows = all("li:not(.out)", list);
  const button = list.querySelector(".more");
  const whole = button.getAttribute("aria-expanded") === "true";
  const first = isFiltering() ? 50 : Number(list.dataset.first);
  button.hidden = rows.length <= first + 1;
  button.textContent = whole ? "Show fewer" : `Show all ${rows.length}`;
  rows.forEach((row, at) => (row.hidden = !whole && !button.hidden && at >= first));
}
