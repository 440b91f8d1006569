// Links, folding and the reader's place. The address holds all the state, as #target?q=...&contract=...

const bar = document.querySelector(".bar");
const fields = [...filters].filter((field) => field.name);
const links = all("a[href^='#']").map((link) => [link, link.hash.slice(1)]);
const targetInAddress = () => location.hash.match(/^#?([^?]*)/)[1];
const topOf = (element) => element.getBoundingClientRect().top;

function addressFor(target) {
  const query = new URLSearchParams([...new FormData(filters.q.form)].filter(([, value]) => value)).toString();
  return `#${target}${query && `?${query}`}`;
}

function refresh() {
  applyFilters();
  const query = addressFor("").slice(1);
  for (const [link, target] of links) link.setAttribute("href", `#${target}${query}`);
}

// The section under the bar, or none while the page's heading still shows.
function currentSection() {
  const edge = bar.getBoundingClientRect().bottom;
  return topOf(bar) > 0 ? undefined : all("section").findLast((section) => topOf(section) <= edge + 40);
}

// Adds a step to the browser's history, and notes the place that Back is to return to.
function step(target, from = scrollY) {
  history.replaceState({ scrollY: from }, "");
  history.pushState(null, "", addressFor(target));
}

// Where the reader was before the first filter, for as long as only filters have moved the page since.
let unfiltered = null;
let typing = false;

function filtersChanged(field) {
  const section = currentSection();
  const offset = section && topOf(section);
  const linked = document.getElementById(targetInAddress());
  const onScreen = linked && topOf(linked) >= 0 && topOf(linked) < innerHeight;
  if (!document.body.classList.contains("filtering")) unfiltered = { before: scrollY };
  else if (unfiltered?.after !== scrollY) unfiltered = null;

  const scrolledTo = scrollY;
  refresh();
  const target = (onScreen && linked.checkVisibility() ? linked : section)?.id ?? "";
  // One search is one step, however many keys it takes.
  if (typing && field === filters.q) {
    history.replaceState(null, "", addressFor(target));
  } else {
    step(target, scrolledTo);
  }
  typing = field === filters.q;
  document.getElementById("ignored").hidden = true;

  if (unfiltered && !isFiltering()) {
    scrollTo(0, unfiltered.before);
  } else if (section) {
    scrollBy(0, topOf(section) - offset);
    if (section.getBoundingClientRect().bottom < innerHeight / 2 && offset < 0) section.scrollIntoView();
  }
  if (unfiltered) unfiltered.after = scrollY;
}

function readFilters() {
  const wanted = new URLSearchParams(location.hash.match(/\?(.*)|$/)[1]);
  const ignored = [];
  for (const field of fields) {
    const value = wanted.get(field.name);
    if (field.type === "checkbox") {
      field.checked = value !== null;
    } else {
      field.value = value ?? "";
      if (field.selectedIndex === -1) {
        field.value = "";
        ignored.push(`“${value}”`);
      }
    }
  }
  const notice = document.getElementById("ignored");
  notice.hidden = !ignored.length;
  notice.textContent = `The address asks for ${ignored.join(" and ")}, which this page does not have.`;
}

function followAddress() {
  readFilters();
  refresh();
  measureBar();
  typing = false;
  const target = document.getElementById(targetInAddress());
  for (const element of all(".linked")) element.classList.remove("linked");
  if (history.state) return scrollTo(0, history.state.scrollY);
  if (!target) return;
  if (target.closest(".out")) {
    filters.q.form.reset();
    history.replaceState(null, "", addressFor(target.id));
    refresh();
  }
  for (let part = target; part; part = part.parentElement) {
    if (part.matches("details, .opens, .matrix tbody")) setOpen(part, true);
  }
  if (target.matches("[data-first]")) showAll(target, true);
  if (!target.matches("section")) target.classList.add("linked");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

function showAll(list, whole) {
  list.querySelector(".more").setAttribute("aria-expanded", whole);
  shorten(list);
}

// Also on a page that came over plain HTTP, where navigator.clipboard does not exist.
function copy(button) {
  getSelection().selectAllChildren(button.parentElement.querySelector("code"));
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function switchTheme() {
  const root = document.documentElement.dataset;
  root.theme = rememberedTheme((root.theme ? root.theme === "dark" : prefersDark.matches) ? "light" : "dark");
  redrawCharts();
}

const flipped = (button) => button.getAttribute("aria-expanded") !== "true";
const CLICKS = {
  "a[href^='#']": (link, event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    step(link.hash.slice(1).split("?")[0]);
    followAddress();
  },
  ".copy": copy,
  ".more": (button) => {
    showAll(button.parentElement, flipped(button));
    if (flipped(button)) button.scrollIntoView({ block: "nearest" });
  },
  "#theme": switchTheme,
  "#show-filters": (button) => button.setAttribute("aria-expanded", flipped(button)),
  "#clear": () => {
    filters.q.form.reset();
    filtersChanged();
  },
  ".contract": (row) => setOpen(row.parentElement, !isOpen(row.parentElement)),
  ".opens": (row) => setOpen(row, !isOpen(row)),
};

document.addEventListener("click", (event) => {
  const selector = Object.keys(CLICKS).find((one) => event.target.closest(one));
  if (selector) CLICKS[selector](event.target.closest(selector), event);
});
document.addEventListener("input", (event) => filtersChanged(event.target));
filters.q.addEventListener("change", () => (typing = false));
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("toggle", (event) => redrawCharts(event.target), true);
addEventListener("popstate", followAddress);
prefersDark.addEventListener("change", () => redrawCharts());

// Headings and table heads stop below the bar, whose height depends on how it wraps.
const measureBar = () => document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`);
new ResizeObserver(measureBar).observe(bar);

history.scrollRestoration = "manual";
history.replaceState(null, "");
followAddress();
