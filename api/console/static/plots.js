// Draws each [data-plot] as bars, and again when a refresh changes it.
"use strict";

const SHANGHAI_MS = 8 * 3600 * 1000;
const DAY_S = 86400;
const plots = new Map();
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const local = (seconds) => new Date(seconds * 1000 + SHANGHAI_MS).toISOString().replace("T", " ");

function drawPlot(element) {
  const { times, series, step } = JSON.parse(element.dataset.plot);
  const starts = times.map((time) => Date.parse(step === DAY_S ? `${time}T00:00+08:00` : time.replace(" ", "T")) / 1000);
  const isLong = step * times.length > 2 * DAY_S;
  const axis = { stroke: colour("quiet"), font: `11px ${colour("font")}`, ticks: { show: false } };
  const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
  const bars = (index) =>
    uPlot.paths.bars(series.length === 1 ? { size: [0.7, 28], radius: 0.12 } : { size: [0.38, 14], align: index ? 1 : -1, radius: 0.2 });
  const showTip = ({ cursor: { idx, left }, width }) => {
    tip.hidden = idx == null;
    if (tip.hidden) return;
    const values = series.map(([label, , data]) => `${label}  ${data[idx]?.toLocaleString("en") ?? "—"}`);
    tip.textContent = [local(starts[idx]).slice(0, step === DAY_S ? 10 : 16), ...values].join("\n");
    tip.style.left = `${left < width / 2 ? left + 12 : left - tip.offsetWidth - 12}px`;
  };
  const plot = new uPlot(
    {
      width: element.clientWidth,
      height: element.clientHeight,
      padding: [10, 20, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false } },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Asia/Shanghai"),
      scales: { x: { range: (_, first, last) => [first - step, last + step] }, y: { range: (_, __, most) => [0, most * 1.15 || 1] } },
      axes: [
        { ...axis, size: 30, space: 70, grid: { show: false }, values: (_, at) => at.map((each) => (isLong ? local(each).slice(5, 10) : local(each).slice(11, 16))),
          ...(isLong && { incrs: [1, 2, 5, 10, 30].map((days) => days * DAY_S) }) },
        { ...axis, size: 56, grid: { stroke: colour("line"), width: 1 },
          ...(step < DAY_S && { incrs: [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((each) => each * 10 ** power)) }) },
      ],
      series: [{}, ...series.map(([label, tone], index) => ({ label, fill: colour(tone), width: 0, points: { show: false }, paths: bars(index) }))],
      hooks: { setCursor: [showTip] },
    },
    [starts, ...series.map(([, , data]) => data)],
    element,
  );
  plot.over.append(tip);
  return plot;
}

function drawPlots() {
  const looks = (element) => `${element.clientWidth} ${element.clientHeight} ${colour("line")} ${element.dataset.plot}`;
  for (const [element, { plot, drawn }] of plots) {
    if (element.isConnected && drawn === looks(element)) continue;
    plot.destroy();
    plots.delete(element);
  }
  for (const element of document.querySelectorAll("[data-plot]")) {
    if (!plots.has(element)) plots.set(element, { plot: drawPlot(element), drawn: looks(element) });
  }
}

document.addEventListener("htmx:afterSettle", drawPlots);
window.addEventListener("resize", drawPlots);
drawPlots();
