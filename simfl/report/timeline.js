"use strict";
// The zoomable timeline. Its data comes from timelines.py.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("timeline-data").textContent);
const canvas = byId("timeline");
const pen = canvas.getContext("2d");
const LEFT = 92, RIGHT = 12, AXIS = 40, SERVER_LANE = 20, NAMED_LANES = 30, MOST_MARKS = 300;
const COMPUTE = data.kinds.indexOf("compute"), AWAY = data.kinds.indexOf("away");

let run, spans, jobs, merges, fleet, firstEnds, from, to;
let wanted = () => true;
let deviceLanes, decoderLanes, visible;

function unpack(table) {
  const columns = {};
  for (const [name, [type, text]] of Object.entries(table)) {
    const characters = atob(text), bytes = new Uint8Array(characters.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
    columns[name] = new window[type](bytes.buffer);
  }
  return columns;
}

const short = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const plotWidth = () => canvas.clientWidth - LEFT - RIGHT;
const xOf = (time, width) => LEFT + ((time - from) / (to - from)) * width;
const timeAt = (x) => from + ((x - LEFT) / plotWidth()) * (to - from);

function openRun(number) {
  run = data.runs[number];
  [spans, jobs, merges] = [run.spans, run.jobs, run.merges].map(unpack);
  fleet = [...new Set(spans.device)];
  firstEnds = new Map();
  jobs.device.forEach((device, job) => firstEnds.has(device) || firstEnds.set(device, jobs.end_s[job]));
  const [first, last] = run.limits;
  byId("partial").textContent = last - first < run.whole
    ? `This page holds ${short(first, 5)} to ${short(last, 5)} s of the run's ${short(run.whole, 5)} s; `
      + "--start chooses another part."
    : "";
  writeLegend();
  show(...run.view);
}

function writeLegend() {
  const entries = [...new Set(spans.kind)].sort((a, b) => a - b).map((kind) => {
    const entry = document.createElement("span"), swatch = document.createElement("i");
    const range = run.frequencies.map((hertz) => short(hertz / 1e9)).join(" to ");
    swatch.style.background = kind === COMPUTE ? `linear-gradient(90deg, ${data.shades})` : data.colours[kind];
    entry.append(swatch, data.kinds[kind], kind === COMPUTE ? ` at ${range} GHz` : "");
    return entry;
  });
  byId("legend").replaceChildren(...entries, byId("drops"));
}

function show(start, end) {
  const [first, last] = run.limits;
  const length = Math.min(Math.max(end - start, last * 1e-10), last - first);
  from = Math.min(Math.max(start, first), last - length);
  to = from + length;
  const digits = Math.min(15, 4 + Math.ceil(Math.log10(to / length)));
  byId("view").textContent = `${short(from, digits)} to ${short(to, digits)} s`;
  byId("tip").hidden = true;
  layOut();
  draw();
}

const zoom = (factor, at = (from + to) / 2) => show(at - (at - from) * factor, at + (to - at) * factor);
const pan = (seconds) => show(from + seconds, to + seconds);

function lanes(names, top, height, column, noun, rank = (name) => name) {
  const sorted = [...names].sort((a, b) => rank(a) - rank(b));
  const rows = new Map(sorted.map((name, row) => [name, row]));
  return { names: sorted, rows, top, height, column, noun, each: height / Math.max(sorted.length, 1) };
}

// A small fleet keeps its lanes; a large one shows the devices that work in the view, as their first jobs ended.
function layOut() {
  const devices = new Set(), decoders = new Set();
  visible = [];
  for (let i = 0; i < spans.kind.length; i++) {
    if (spans.end_s[i] <= from || spans.start_s[i] >= to || !wanted(spans.device[i])) continue;
    visible.push(i);
    if (spans.kind[i] !== AWAY) devices.add(spans.device[i]);
    if (spans.decoder[i] >= 0) decoders.add(spans.decoder[i]);
  }
  const serverHeight = SERVER_LANE * Math.min(decoders.size, 4);
  const fleetHeight = canvas.clientHeight - AXIS - SERVER_LANE - serverHeight - 8;
  const shown = fleet.length <= NAMED_LANES ? fleet.filter(wanted) : devices;
  const byFirstEnd = (device) => firstEnds.get(device) ?? run.whole;
  const rank = devices.size > NAMED_LANES ? byFirstEnd : undefined;
  deviceLanes = lanes(shown, 0, fleetHeight, spans.device, "device", rank);
  decoderLanes = lanes(decoders, fleetHeight + 8, serverHeight, spans.decoder, "decoder");
}

function shadeOf(i) {
  const [lowest, highest] = run.frequencies;
  const share = (jobs.frequency_hz[spans.job[i]] - lowest) / (highest - lowest);
  return Number.isFinite(share) ? Math.min(Math.max(share, 0), 1) : 0.5;
}

function drawLanes(group, width) {
  const painted = new Map();
  pen.textAlign = "center";
  for (const i of visible) {
    const row = group.rows.get(group.column[i]);
    if (row === undefined) continue;
    const left = Math.max(xOf(spans.start_s[i], width), LEFT);
    const length = Math.min(xOf(spans.end_s[i], width), LEFT + width) - left;
    const top = Math.floor(group.top + (row + 0.1) * group.each);
    // In a crowd, of spans thinner than a pixel only the one under its centre is drawn.
    const pixel = Math.round(left);
    const crowded = visible.length > 2000 && length < 1;
    if (crowded && (pixel === Math.round(left + length) || painted.get(top) === pixel)) continue;
    painted.set(top, pixel);
    const computing = spans.kind[i] === COMPUTE, shade = computing ? shadeOf(i) : 1;
    pen.fillStyle = computing ? data.shades[Math.round(shade * (data.shades.length - 1))] : data.colours[spans.kind[i]];
    const height = Math.ceil(group.each * (group.each > 3 ? 0.75 : 1));
    pen.fillRect(left, top, length > 4 ? length - 0.6 : Math.max(length, 1), height);
    if (group.each < 13 || length < (computing ? 30 : 9)) continue;
    const gigahertz = jobs.frequency_hz[spans.job[i]] / 1e9;
    const text = computing ? (Number.isFinite(gigahertz) ? gigahertz.toFixed(2) : "") : spans.layer[i] || "";
    pen.fillStyle = shade > 0.35 ? "white" : "black";
    pen.fillText(text, left + length / 2, top + height / 2);
  }
  pen.fillStyle = "black";
  pen.textAlign = "right";
  if (group.each >= 11) {
    for (const [name, row] of group.rows) {
      pen.fillText(`${group.noun} ${name}`, LEFT - 6, group.top + (row + 0.5) * group.each);
    }
  } else if (group.names.length) {
    pen.fillText(`${group.names.length} ${group.noun}s`, LEFT - 6, group.top + group.height / 2);
  }
}

function drawEvents(width, mergeLane) {
  const drops = [];
  jobs.end_s.forEach((time, job) => {
    const dropped = time >= from && time <= to && data.dropped.includes(data.outcomes[jobs.outcome[job]]);
    if (dropped && deviceLanes.rows.has(jobs.device[job])) drops.push(job);
  });
  const arm = Math.min(Math.max(deviceLanes.each / 4, 1.5), 4);
  pen.beginPath();
  for (const job of drops.length <= MOST_MARKS ? drops : []) {
    const x = xOf(jobs.end_s[job], width), y = (deviceLanes.rows.get(jobs.device[job]) + 0.5) * deviceLanes.each;
    for (const sign of [1, -1]) {
      pen.moveTo(x - arm, y - sign * arm);
      pen.lineTo(x + arm, y + sign * arm);
    }
  }
  pen.stroke();
  byId("drops").textContent =
    drops.length <= MOST_MARKS ? "✕ dropped" : `${drops.length} dropped (zoom in to see them)`;
  const inView = merges.time_s.filter((time) => time >= from && time <= to);
  for (const x of new Set(inView.map((time) => Math.round(xOf(time, width))))) {
    pen.fillRect(x, mergeLane + 3, 1, SERVER_LANE - 6);
  }
  pen.fillText("merges", LEFT - 6, mergeLane + SERVER_LANE / 2);
}

function drawAxis(width, y) {
  const rough = (to - from) / (width / 110), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  pen.textAlign = "center";
  pen.fillRect(LEFT, y, width, 1);
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    pen.fillRect(Math.round(xOf(tick * step, width)), y, 1, 5);
    pen.fillText(short(tick * step, 13), xOf(tick * step, width), y + 14);
  }
  pen.fillText("Simulated time (s)", LEFT + width / 2, y + 31);
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const width = plotWidth(), axis = canvas.clientHeight - AXIS;
  drawLanes(deviceLanes, width);
  drawLanes(decoderLanes, width);
  drawEvents(width, axis - SERVER_LANE);
  drawAxis(width, axis);
}

function describe(i) {
  const job = spans.job[i], layer = spans.layer[i] ? ` (layer ${spans.layer[i]})` : "";
  const lines = [
    `device ${spans.device[i]}: ${data.kinds[spans.kind[i]]}${layer}`,
    `from ${short(spans.start_s[i], 7)} s for ${short(spans.end_s[i] - spans.start_s[i], 4)} s`,
  ];
  if (job < 0) return lines.join("\n");
  const snr = Number.isFinite(jobs.snr_db[job]) ? `, SNR ${jobs.snr_db[job].toFixed(1)} dB` : "";
  return [
    ...lines,
    `update ${jobs.update[job]}, round ${jobs.round[job]}: ${data.outcomes[jobs.outcome[job]]}`,
    `CPU ${short(jobs.frequency_hz[job] / 1e9)} GHz, band ${short(jobs.bandwidth_hz[job] / 1e3)} kHz${snr}`,
    `${short(jobs.energy_j[job])} J in all, staleness ${jobs.staleness[job]}`,
  ].join("\n");
}

function point({ offsetX: x, offsetY: y }) {
  const group = y < decoderLanes.top ? deviceLanes : decoderLanes;
  const name = group.names[Math.floor((y - group.top) / group.each)], time = timeAt(x);
  const found = visible.findLast((i) => group.column[i] === name && spans.start_s[i] <= time && time < spans.end_s[i]);
  const tip = byId("tip");
  tip.hidden = found === undefined || x < LEFT;
  if (tip.hidden) return;
  tip.textContent = describe(found);
  tip.style.left = `${Math.max(0, Math.min(x + 14, canvas.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${y + 16}px`;
}

function chooseDevices({ target }) {
  const parts = target.value.split(",").filter((part) => part.trim());
  const ranges = parts.map((part) => part.match(/^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/));
  target.setCustomValidity(ranges.includes(null) ? "Give numbers and ranges, such as 0-4, 7" : "");
  if (ranges.includes(null)) return;
  const bounds = ranges.map(([, low, high]) => [Number(low), Number(high ?? low)]);
  wanted = (device) => !bounds.length || bounds.some(([low, high]) => low <= device && device <= high);
  show(from, to);
}

let draggedFrom = null;
canvas.onpointerdown = (event) => (draggedFrom = event.offsetX);
canvas.onpointerup = canvas.onpointerleave = () => {
  draggedFrom = null;
  byId("tip").hidden = true;
};
canvas.onpointermove = (event) => {
  if (draggedFrom === null) return point(event);
  pan(timeAt(draggedFrom) - timeAt(event.offsetX));
  draggedFrom = event.offsetX;
};
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(event.deltaY / 400), timeAt(Math.max(event.offsetX, LEFT)));
};
canvas.onkeydown = (event) => {
  const action = {
    ArrowUp: () => zoom(0.5),
    ArrowDown: () => zoom(2),
    ArrowLeft: () => pan((from - to) / 5),
    ArrowRight: () => pan((to - from) / 5),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
};
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("whole").onclick = () => show(...run.limits);
byId("devices").oninput = chooseDevices;
byId("run").onchange = ({ target }) => openRun(target.selectedIndex);
window.onresize = () => show(from, to);
openRun(byId("run").selectedIndex);
