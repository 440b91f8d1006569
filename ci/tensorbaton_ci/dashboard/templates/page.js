// Filters, folding and links. The address holds all the state, as #target?q=...&contract=...

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const entries = all("[data-text]").map((element) => ({
  element,
  text: element.dataset.text.toLowerCase(),
  subjects: JSON.parse(element.dataset.subjects),
}));

function setOpen(element, open) {
  if (element.matches("details")) {
    element.open = open;
  } else {
    element.classList.toggle("open", open);
    element.querySelector("button").setAttribute("aria-expanded", open);
  }
}

function applyFilters() {
  const words = filters.q.value.toLowerCase().split(/\s+/).filter(Boolean);
  const [contract, subject, notable] = [filters.contract.value, filters.impl.value, filters.notable.checked];
  for (const { element, text, subjects } of entries) {
    element.hidden = !(
      words.every((word) => text.includes(word)) &&
      (!contract || element.dataset.contract === contract) &&
      (!subject || subjects.includes(subject)) &&
      (!notable || "notable" in element.dataset)
    );
  }
  for (const element of all("[data-subject]")) element.hidden = Boolean(subject) && element.dataset.subject !== subject;

  const allFilteredOut = (part) => part.querySelector("[data-text]") && !part.querySelector("[data-text]:not([hidden])");
  for (const group of all("[data-group]")) {
    group.hidden = Boolean(allFilteredOut(group));
    if ((words.length || contract || notable) && group.matches("details, tbody")) setOpen(group, true);
  }
  for (const notice of all(".no-match")) notice.hidden = !allFilteredOut(notice.parentElement);
  redrawCharts();
}

function addressFor(target) {
  const query = new URLSearchParams([...new FormData(filters.q.form)].filter(([, value]) => value)).toString();
  return `#${target}${query && `?${query}`}`;
}

function followAddress() {
  const [, id, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const wanted = new URLSearchParams(query);
  for (const field of filters) {
    if (field.type === "checkbox") field.checked = wanted.has(field.name);
    else field.value = wanted.get(field.name) ?? "";
  }
  applyFilters();

  const target = id && document.getElementById(id);
  if (!target) return;
  if (target.closest("[hidden]")) {
    filters.q.form.reset();
    history.replaceState(null, "", addressFor(id));
    applyFilters();
  }
  for (let part = target; part; part = part.parentElement) {
    if (part.matches("details, .rule, .matrix tbody")) setOpen(part, true);
  }
  for (const element of all(".linked")) element.classList.remove("linked");
  if (!target.matches("section")) target.classList.add("linked");
  target.scrollIntoView();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  const row = event.target.closest(".contract, .rule");
  if (link) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState(null, "", addressFor(link.hash.slice(1)));
    followAddress();
  } else if (row) {
    const part = row.matches(".rule") ? row : row.parentElement;
    setOpen(part, !part.classList.contains("open"));
  }
});
document.addEventListener("input", () => {
  history.replaceState(null, "", addressFor(""));
  applyFilters();
});
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("toggle", (event) => redrawCharts(event.target), true);
addEventListener("hashchange", followAddress);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => redrawCharts());
document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ? root.theme === "dark" : prefersDark.matches) ? "light" : "dark";
  redrawCharts();
});

followAddress();
