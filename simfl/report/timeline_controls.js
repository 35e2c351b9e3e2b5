// How the reader moves through the timeline, and asks what something is.
const NEAR = 3, NEAR_MARK = 6; // The pixels by which the pointer may miss a thin span, and a mark.

const say = (words) => (byId("message").textContent = words);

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
  const thin = deviceRows.each < 1 ? "The rows are thinner than a pixel. Name some under Devices to see them." : "";
  say(devicesFault || (visible.length ? thin : "Nothing of these devices lies here. Enter in Devices goes to a job."));
}

const showWithMargin = (start, end) => show(start - 0.02 * (end - start), end + 0.02 * (end - start));
const zoom = (factor, at = (from + to) / 2) => show(at - (at - from) * factor, at + (to - at) * factor);
const pan = (seconds) => show(from + seconds, to + seconds);

function openRun() {
  loadRun(byId("run").selectedIndex);
  const [first, last] = run.limits;
  byId("partial").textContent = last - first < run.whole
    ? `This page holds ${short(first, 5)} to ${short(last, 5)} s of the run's ${short(run.whole, 5)} s; `
      + "--start chooses another part."
    : "";
  byId("round").value = "";
  readDevices();
  show(...run.view);
}

// What is wrong with the text under Devices, which then selects every device.
let devicesFault = "";

function readDevices() {
  const parts = byId("devices").value.split(",").filter((part) => part.trim());
  const ranges = parts.map((part) => part.match(/^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/));
  const bounds = ranges.map((range) => range && [Number(range[1]), Number(range[2] ?? range[1])]);
  let fault = "";
  if (bounds.some((pair) => !pair || pair[0] > pair[1])) fault = "Write numbers and rising ranges, such as 0-4, 7";
  else if (bounds.some(([, high]) => high >= run.devices)) fault = `The devices are 0 to ${run.devices - 1}`;
  devicesFault = fault && `${fault}. All devices are shown.`;
  byId("devices").setCustomValidity(fault);
  const listed = (device) => bounds.some(([low, high]) => low <= device && device <= high);
  wanted = fault || !bounds.length ? () => true : listed;
  // Coming back to the page then finds the same run and devices.
  history.replaceState({ run: byId("run").selectedIndex, devices: byId("devices").value }, "");
}

// If the chosen devices have no job in the window, goes to their next one, or else to their last.
function goToDevices() {
  if (visible.some((i) => spans.job[i] >= 0)) return;
  const own = [...jobs.device.keys()].filter((job) => wanted(jobs.device[job]));
  const job = own.find((job) => jobs.end_s[job] > from) ?? own.at(-1);
  if (job === undefined) return say("These devices have no job in this page.");
  showWithMargin(jobs.start_s[job], jobs.end_s[job]);
}

function goToRound() {
  const text = byId("round").value.trim();
  const own = /^\d+$/.test(text) ? [...jobs.round.keys()].filter((job) => jobs.round[job] === Number(text)) : [];
  if (!own.length) return say(text && `This page holds rounds ${rounds.round[0]} to ${rounds.round.at(-1)}.`);
  const start = own.reduce((time, job) => Math.min(time, jobs.start_s[job]), Infinity);
  showWithMargin(start, own.reduce((time, job) => Math.max(time, jobs.end_s[job]), start));
}

function goToSlowest() {
  const length = (job) => jobs.end_s[job] - jobs.start_s[job];
  const shown = visible.map((i) => spans.job[i]).filter((job) => job >= 0);
  if (!shown.length) return;
  const job = shown.reduce((slowest, job) => (length(job) > length(slowest) ? job : slowest));
  byId("devices").value = jobs.device[job];
  readDevices();
  showWithMargin(jobs.start_s[job], jobs.end_s[job]);
  say(`Device ${jobs.device[job]} took ${short(length(job), 4)} s: ${describeJob(job)[0]}.`);
}

function describeJob(job) {
  const snr = Number.isFinite(jobs.snr_db[job]) ? `, SNR ${jobs.snr_db[job].toFixed(1)} dB` : "";
  const band = Number.isFinite(jobs.bandwidth_hz[job]) ? `, band ${short(jobs.bandwidth_hz[job] / 1e3)} kHz` : "";
  const blocks = jobs.transport_blocks[job];
  return [
    `update ${jobs.update[job]}, round ${jobs.round[job]}: ${outcomeOf(job)} (${data.meanings[jobs.outcome[job]]})`,
    `CPU ${short(jobs.frequency_hz[job] / 1e9)} GHz${band}${snr}${run.cells > 1 ? `, cell ${jobs.cell[job]}` : ""}`,
    ...(blocks > 0 ? [`${jobs.retransmissions[job]} of ${blocks} transport blocks were retransmissions`] : []),
    `${short(jobs.energy_j[job])} J in all, staleness ${jobs.staleness[job]}`,
  ];
}

function describeSpan(i) {
  const layer = spans.layer[i] ? ` (layer ${spans.layer[i]})` : "";
  const times = `from ${short(spans.start_s[i], 7)} s for ${short(spans.end_s[i] - spans.start_s[i], 4)} s`;
  return `device ${spans.device[i]}: ${data.kinds[spans.kind[i]]}${layer}, ${times}`;
}

// The lines about what lies at a point. Spans too thin to hit, and marks of lost jobs, count if they are near.
function describeAt(x, y) {
  const rows = y < decoderRows.top ? deviceRows : decoderRows, width = plotWidth(), time = timeAt(x);
  const name = rows.names[Math.floor((y - rows.top) / rows.each)];
  const own = visible.filter((i) => rows.column[i] === name);
  const near = (time, pixels = NEAR) => Math.abs(xOf(time, width) - x) <= pixels;
  const thin = own.filter((i) => near(spans.start_s[i]) && near(spans.end_s[i]));
  const under = own.filter((i) => spans.start_s[i] <= time && time < spans.end_s[i]);
  const marks = rows === deviceRows ? lost.filter((job) => jobs.device[job] === name) : [];
  const marked = marks.find((job) => near(jobs.end_s[job], NEAR_MARK));
  let found = thin.length ? thin : under.slice(-1);
  if (!thin.length && marked !== undefined) found = own.filter((i) => spans.job[i] === marked).slice(-1);
  if (!found.length || x < LEFT - NEAR) return [];
  const job = spans.job[found.at(-1)];
  const lines = found.filter((i) => spans.job[i] === job).slice(-8).map(describeSpan);
  return job < 0 ? lines : [...lines, ...describeJob(job)];
}

function point({ offsetX: x, offsetY: y }) {
  const tip = byId("tip");
  tip.textContent = describeAt(x, y).join("\n");
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(0, Math.min(x + 14, canvas.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${y + 16}px`;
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
// The wheel alone is left to scroll the page. Browsers report a pinch as the wheel with Ctrl.
canvas.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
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
  if (!action || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
};
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("whole").onclick = () => show(...run.limits);
byId("slowest").onclick = goToSlowest;
byId("round").oninput = goToRound;
byId("run").onchange = openRun;
byId("devices").oninput = () => {
  readDevices();
  show(from, to);
};
byId("devices").onkeydown = (event) => {
  if (event.key === "Enter") goToDevices();
};
window.onresize = () => show(from, to);

// The controls have autocomplete="off", so that the browser cannot refill them behind the picture's back.
byId("run").selectedIndex = history.state?.run < data.runs.length ? history.state.run : 0;
byId("devices").value = history.state?.devices ?? "";
openRun();
