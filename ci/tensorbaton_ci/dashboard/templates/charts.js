// Draws a chart when it nears the screen, so a page with hundreds of them opens at once.
// Users' text arrives with its tags disarmed, and never becomes part of a Plotly template.

const data = JSON.parse(document.getElementById("chart-data").textContent);
const filters = document.getElementById("filters").elements;

// Okabe and Ito's palette for colour-blind readers; each line also has its own marker.
const COLOURS = ["#2b8bd0", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c8c8c"];
const MARKERS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star"];
const DASHES = { own: "solid", peer: "dash", limit: "dot" };

function themeColour(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

function layout(xaxis, yaxis, rest) {
  const [card, ink, faint, line] = ["card", "ink", "faint", "line"].map(themeColour);
  // On a touch screen a drag has to scroll the page.
  const fixedrange = matchMedia("(pointer: coarse)").matches;
  const axis = { gridcolor: line, linecolor: line, zeroline: false, automargin: true, fixedrange };
  return {
    paper_bgcolor: card,
    plot_bgcolor: card,
    font: { family: "system-ui, sans-serif", size: 12, color: faint },
    hoverlabel: { bgcolor: card, bordercolor: faint, font: { color: ink }, align: "left" },
    margin: { t: 28, r: 24, b: 36, l: 56 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, tickformat: ".3~s", ...yaxis },
    ...rest,
  };
}

function trendFigure({ timeline, seconds, steps }) {
  const runs = data.timelines[timeline].map((position) => data.runs[position]);
  const [good, bad, ink] = ["good", "bad", "ink"].map(themeColour);
  const crowded = seconds.length > innerWidth / 8;
  const points = {
    y: seconds,
    text: runs.map((run) => `${run.commit || "no commit"}${run.dirty ? " with changes" : ""}<br>${run.time}`),
    mode: crowded ? "markers" : "lines+markers",
    marker: { color: good, size: crowded ? 3.5 : 6 },
    line: { color: good, width: 1 },
    hovertemplate: "<b>%{y:.3~s}s</b><br>%{text}<extra></extra>",
  };
  const edges = [-0.5, ...steps.map((step) => step.index - 0.5), seconds.length - 0.5];
  const levels = steps.length ? [steps[0].before, ...steps.map((step) => step.after)] : [];
  const shapes = levels.map((level, at) => (
    { type: "line", x0: edges[at], x1: edges[at + 1], y0: level, y1: level, line: { color: ink, width: 1.5 } }
  ));
  const annotations = steps.map((step) => {
    const slower = step.after > step.before;
    const [x, color] = [step.index - 0.5, slower ? bad : good];
    shapes.push({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line: { color, width: 2, dash: "dot" } });
    const text = `<b>${slower ? "▲" : "▼"} ${step.change}</b>`;
    return { x, y: 1, yref: "paper", yanchor: "bottom", showarrow: false, text, hovertext: step.range, font: { color } };
  });
  const stride = Math.ceil(runs.length / (innerWidth < 760 ? 3 : 8));
  const tickvals = runs.map((_, at) => at).filter((at) => at % stride === 0);
  const ticktext = tickvals.map((at) => runs[at].time.slice(0, 10));
  const xaxis = { tickvals, ticktext, showgrid: false, range: [-1, runs.length] };
  const yaxis = { title: { text: "median time" }, ticksuffix: "s", rangemode: "tozero" };
  return [[points], layout(xaxis, yaxis, { shapes, annotations, showlegend: false, hovermode: "closest", hoverdistance: -1 })];
}

function curveFigure({ axis, lines }) {
  const measure = filters.measure.value || "median";
  const title = { median: "median time", p99: "99th percentile time", memory: "peak memory, MiB" }[measure];
  const chosen = lines.filter((line) => [line.subject, ""].includes(filters.impl.value));
  const shown = chosen.filter((line) => line[measure]?.some((value) => value !== null));
  const unit = { median: "s", p99: "s", memory: "", throughput: "" }[measure];
  // SI prefixes suit seconds, but would turn MiB into "kMiB".
  const format = unit ? ".3~s" : ",.3~r";
  const traces = shown.map((line) => {
    const [color, symbol] = [COLOURS[line.colour % COLOURS.length], MARKERS[line.colour % MARKERS.length]];
    const own = line.kind === "own";
    return {
      x: line.x,
      y: line[measure],
      name: own ? line.label : line.name,
      text: line.x.map((x) => `${own ? "" : `${line.name}<br>`}${line.label}<br>${axis} ${x.toLocaleString("en")}`),
      mode: "lines+markers",
      line: { color, dash: DASHES[line.kind], width: own ? 2.2 : 1.2 },
      marker: { size: own ? 8 : 4, symbol: line.x.map((_, at) => symbol + (line.oversubscribed?.[at] ? "-open" : "")) },
      hovertemplate: `<b>%{y:${format}}${unit}</b><br>%{text}<extra></extra>`,
      // Every line has its peers, but the legend names each peer once.
      legendgroup: own ? line.colour : `beside ${line.name}`,
      legendrank: own ? 1 : 2,
      showlegend: own || line === shown.find((other) => other.name === line.name),
    };
  });
  const spansDecades = (values) => Math.min(...values) > 0 && Math.max(...values) >= 20 * Math.min(...values);
  const xs = [...new Set(shown.flatMap((line) => line.x))];
  const ys = shown.flatMap((line) => line[measure]).filter((value) => value !== null);
  const xaxis = { title: { text: axis, standoff: 4 }, type: spansDecades(xs) ? "log" : "linear", tickvals: xs, tickformat: ".3~s" };
  const yaxis = { ticksuffix: unit, tickformat: format, ...(spansDecades(ys) ? { type: "log", dtick: 1 } : { rangemode: "tozero" }) };
  yaxis.title = { text: title ?? `throughput, ${shown[0]?.unit ?? "per second"}` };
  const legend = { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", font: { size: 11 }, tracegroupgap: 0 };
  const annotations = shown.length ? [] : [{ text: "Not measured", showarrow: false, xref: "paper", yref: "paper" }];
  return [traces, layout(xaxis, yaxis, { legend, annotations, showlegend: true })];
}

const nearScreen = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting || !target.checkVisibility()) continue;
      nearScreen.unobserve(target);
      const { trend, curve } = target.dataset;
      const figure = trend ? trendFigure(data.trends[trend]) : curveFigure(data.curves[curve]);
      Plotly.react(target, ...figure, { displayModeBar: false, responsive: true });
    }
  },
  { rootMargin: "300px" },
);

function redrawCharts(within = document) {
  for (const chart of within.querySelectorAll(".chart")) {
    nearScreen.unobserve(chart);
    nearScreen.observe(chart);
  }
}
