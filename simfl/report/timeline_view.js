// What the timeline shows: a run, a window of time, and a row for each device and decoder. timelines.py packs the data.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("timeline-data").textContent);
const canvas = byId("timeline");
const LEFT = 112, RIGHT = 12, TOP = 16, AXIS = 40, SERVER_ROW = 20, NAMED_ROWS = 30, MOST_MARKS = 300;
const [COMPUTE, UPLOAD, AWAY] = ["compute", "upload", "away"].map((kind) => data.kinds.indexOf(kind));

// The open run, and its tables as typed arrays by column. `resent` has the slots with a retransmission.
let run, spans, jobs, merges, rounds, resent;
// The devices that have a span, and when the first job of each ended.
let fleet, firstEnds;
// The window in seconds, and the devices that the reader asked for.
let from, to, wanted = () => true;
// What lies in the window: the rows, and the numbers of the spans and of the lost jobs.
let deviceRows, decoderRows, cellOf, visible, lost;

const short = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const plotWidth = () => canvas.clientWidth - LEFT - RIGHT;
const xOf = (time, width) => LEFT + ((time - from) / (to - from)) * width;
const timeAt = (x) => from + ((x - LEFT) / plotWidth()) * (to - from);
const middleOf = (rows, name) => rows.top + (rows.places.get(name) + 0.5) * rows.each;
const outcomeOf = (job) => data.outcomes[jobs.outcome[job]];
const inWindow = (start, end) => (start === end ? from <= start && start <= to : end > from && start < to);

function unpack(table) {
  const columns = {};
  for (const [name, [type, text]] of Object.entries(table)) {
    const characters = atob(text), bytes = new Uint8Array(characters.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
    columns[name] = new window[type](bytes.buffer);
  }
  return columns;
}

function loadRun(number) {
  run = data.runs[number];
  [spans, jobs, merges, rounds, resent] = [run.spans, run.jobs, run.merges, run.rounds, run.resent].map(unpack);
  fleet = [...new Set(spans.device)];
  firstEnds = new Map();
  jobs.device.forEach((device, job) => firstEnds.has(device) || firstEnds.set(device, jobs.end_s[job]));
}

// Equal rows that fill a height. `column` says to which name each span belongs, and `each` is a row's height.
function makeRows(names, top, height, column, noun) {
  const places = new Map(names.map((name, place) => [name, place]));
  return { names, places, top, height, column, noun, each: height / Math.max(names.length, 1) };
}

// A small fleet keeps its rows. A large one shows the devices that work in the window, as their first jobs ended.
function layOut() {
  const working = new Set(), decoders = new Set();
  [visible, lost, cellOf] = [[], [], new Map()];
  for (let i = 0; i < spans.kind.length; i++) {
    const device = spans.device[i];
    if (!inWindow(spans.start_s[i], spans.end_s[i]) || !wanted(device)) continue;
    visible.push(i);
    if (spans.kind[i] === AWAY) continue;
    working.add(device);
    if (run.cells > 1 && !cellOf.has(device)) cellOf.set(device, jobs.cell[spans.job[i]]);
    if (spans.decoder[i] >= 0) decoders.add(spans.decoder[i]);
  }
  const serverHeight = SERVER_ROW * Math.min(decoders.size, 4);
  const fleetHeight = canvas.clientHeight - TOP - AXIS - SERVER_ROW - serverHeight - 8;
  const devices = fleet.length <= NAMED_ROWS ? fleet.filter(wanted) : [...working];
  const rank = (device) => (devices.length > NAMED_ROWS ? firstEnds.get(device) ?? run.whole : device);
  const cell = (device) => cellOf.get(device) ?? run.cells;
  devices.sort((a, b) => cell(a) - cell(b) || rank(a) - rank(b));
  deviceRows = makeRows(devices, TOP, Math.min(fleetHeight, 80 * Math.max(devices.length, 1)), spans.device, "device");
  const decoderNames = [...decoders].sort((a, b) => a - b);
  decoderRows = makeRows(decoderNames, TOP + fleetHeight + 8, serverHeight, spans.decoder, "decoder");
  jobs.end_s.forEach((time, job) => {
    if (inWindow(time, time) && outcomeOf(job) in data.marks && deviceRows.places.has(jobs.device[job])) lost.push(job);
  });
}
