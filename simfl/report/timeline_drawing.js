// Draws the timeline's window on the canvas, and writes its legend.
const pen = canvas.getContext("2d");

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  const width = plotWidth(), axis = canvas.clientHeight - AXIS;
  drawRounds(width, axis);
  for (const rows of [deviceRows, decoderRows]) {
    drawSpans(rows, width);
    nameRows(rows);
  }
  const notes = [drawRetransmissions(width), ...drawLosses(width), drawMerges(width, axis - SERVER_ROW)];
  drawCells(width);
  drawAxis(width, axis);
  byId("legend").replaceChildren(...kindsInLegend(), ...notes.filter(Boolean));
}

// The step of 1, 2 or 5 times a power of ten that is at least `rough`.
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
}

function drawRounds(width, bottom) {
  const shown = [...rounds.round.keys()].filter((i) => rounds.start_s[i] >= from && rounds.start_s[i] < to);
  const step = roundStep(Math.max(shown.length / (width / 80), 1));
  const running = rounds.start_s.findLastIndex((time) => time <= from);
  const marked = shown.filter((i) => rounds.round[i] % step === 0);
  let clearFrom = LEFT;
  pen.textAlign = "left";
  for (const i of step === 1 && running >= 0 ? new Set([running, ...marked]) : marked) {
    const x = Math.round(Math.max(xOf(rounds.start_s[i], width), LEFT));
    pen.fillStyle = "#ccc";
    if (rounds.start_s[i] >= from) pen.fillRect(x, 0, 1, bottom);
    if (x < clearFrom || x > LEFT + width - 50) continue;
    pen.fillStyle = "#555";
    pen.fillText(`round ${rounds.round[i]}`, x + 3, TOP / 2);
    clearFrom = x + pen.measureText(`round ${rounds.round[i]}`).width + 6;
  }
}

function shadeOf(i) {
  const [lowest, highest] = run.frequencies;
  const share = (jobs.frequency_hz[spans.job[i]] - lowest) / (highest - lowest);
  return Number.isFinite(share) ? Math.min(Math.max(share, 0), 1) : 0.5;
}

// The left, top, width and height of an interval in its row, cut to the window.
function boxOf(rows, name, start, end, width) {
  const left = Math.max(xOf(start, width), LEFT), top = Math.floor(middleOf(rows, name) - 0.4 * rows.each);
  const height = Math.ceil(rows.each * (rows.each > 3 ? 0.75 : 1));
  return [left, top, Math.min(xOf(end, width), LEFT + width) - left, height];
}

function drawSpans(rows, width) {
  const painted = new Map(), crowded = visible.length > 2000;
  pen.textAlign = "center";
  for (const i of visible) {
    if (!rows.places.has(rows.column[i])) continue;
    const [left, top, length, height] = boxOf(rows, rows.column[i], spans.start_s[i], spans.end_s[i], width);
    // In a crowd, of the spans thinner than a pixel only the one under its centre is drawn.
    const pixel = Math.round(left);
    if (crowded && length < 1 && (pixel === Math.round(left + length) || painted.get(top) === pixel)) continue;
    painted.set(top, pixel);
    const computing = spans.kind[i] === COMPUTE, shade = computing ? shadeOf(i) : 1;
    pen.fillStyle = computing ? data.shades[Math.round(shade * (data.shades.length - 1))] : data.colours[spans.kind[i]];
    // A span of no length is drawn just before its time, where the next job cannot cover it.
    if (length === 0) pen.fillRect(Math.max(pixel - 2, LEFT), top, 2, height);
    else pen.fillRect(left, top, length > 4 ? length - 0.6 : Math.max(length, 1), height);
    if (rows.each < 13 || length < (computing ? 30 : 9)) continue;
    const gigahertz = jobs.frequency_hz[spans.job[i]] / 1e9;
    const text = computing ? (Number.isFinite(gigahertz) ? gigahertz.toFixed(2) : "") : spans.layer[i] || "";
    pen.fillStyle = shade > 0.35 ? "white" : "black";
    pen.fillText(text, left + length / 2, top + height / 2);
  }
}

function nameRows(rows) {
  const inCells = rows === deviceRows && cellOf.size > 0;
  pen.fillStyle = "black";
  pen.textAlign = "right";
  if (rows.each >= 11) {
    for (const name of rows.names) {
      const cell = inCells && cellOf.has(name) ? `cell ${cellOf.get(name)}, ` : "";
      pen.fillText(`${cell}${rows.noun} ${name}`, LEFT - 6, middleOf(rows, name));
    }
  } else if (rows.names.length && !inCells) {
    pen.fillText(`${rows.names.length} ${rows.noun}s`, LEFT - 6, rows.top + rows.height / 2);
  }
}

// A line between cells, and their names where the rows are too thin for their own.
function drawCells(width) {
  const cells = deviceRows.names.map((device) => cellOf.get(device));
  pen.fillStyle = "black";
  pen.textAlign = "right";
  for (const cell of new Set(cellOf.values())) {
    const [top, bottom] = [cells.indexOf(cell), cells.lastIndexOf(cell) + 1].map((row) => TOP + row * deviceRows.each);
    if (top > TOP) pen.fillRect(LEFT, Math.floor(top), width, 0.5);
    if (deviceRows.each < 11 && bottom - top >= 9) pen.fillText(`cell ${cell}`, LEFT - 6, (top + bottom) / 2);
  }
}

// Underlines each slot with a retransmission or, where slots were not recorded, shades their share of an upload.
function drawRetransmissions(width) {
  const boxes = [];
  const add = (device, start, end, share) => {
    const [left, top, length, height] = boxOf(deviceRows, device, start, end, width);
    boxes.push([left, top + height * (1 - share), Math.max(length, 1), height * share]);
  };
  resent.device.forEach((device, i) => {
    const [start, end] = [resent.start_s[i], resent.end_s[i]];
    if (inWindow(start, end) && deviceRows.places.has(device)) add(device, start, end, 0.4);
  });
  for (const i of run.hasSlots ? [] : visible) {
    const share = spans.kind[i] === UPLOAD && jobs.retransmissions[spans.job[i]] / jobs.transport_blocks[spans.job[i]];
    if (share > 0) add(spans.device[i], spans.start_s[i], spans.end_s[i], share);
  }
  pen.fillStyle = data.retransmission;
  for (const box of boxes) pen.fillRect(...box);
  return boxes.length && legendEntry(run.hasSlots ? "retransmission" : "share retransmitted", data.retransmission);
}

// Marks the end of each lost job with the shape of its cause, and gives the entries for the legend.
function drawLosses(width) {
  const radius = Math.min(Math.max(deviceRows.each / 3, 3.5), 6);
  return Object.entries(data.marks).map(([outcome, { colour, corners, words }]) => {
    const own = lost.filter((job) => outcomeOf(job) === outcome), many = own.length > MOST_MARKS;
    pen.fillStyle = colour;
    pen.lineWidth = 0.7;
    for (const job of many ? [] : own) {
      const x = xOf(jobs.end_s[job], width), y = middleOf(deviceRows, jobs.device[job]);
      pen.beginPath();
      for (const [right, up] of corners) pen.lineTo(x + radius * right, y - radius * up);
      pen.closePath();
      pen.fill();
      pen.stroke();
    }
    const outline = corners.map(([right, up]) => `${50 + 40 * right}% ${50 - 40 * up}%`);
    return own.length && legendEntry(`${words}: ${own.length}${many ? " (zoom in to see them)" : ""}`, colour, outline);
  });
}

// Draws a line for each merge, and a dot for one in the cloud, for which it gives an entry for the legend.
function drawMerges(width, top) {
  const pixels = (inCloud) => new Set(merges.time_s
    .filter((time, i) => merges.in_cloud[i] === inCloud && inWindow(time, time))
    .map((time) => Math.round(xOf(time, width))));
  pen.fillStyle = "black";
  pen.textAlign = "right";
  pen.fillText("merges", LEFT - 6, top + SERVER_ROW / 2);
  for (const x of pixels(0)) pen.fillRect(x, top + 3, 1, SERVER_ROW - 6);
  const dots = pixels(1);
  for (const x of dots) {
    pen.beginPath();
    pen.arc(x, top + SERVER_ROW / 2, 3, 0, 2 * Math.PI);
    pen.fill();
  }
  return dots.size && legendEntry("merge in the cloud", "radial-gradient(circle, black 3px, transparent 4px)");
}

function drawAxis(width, y) {
  const step = roundStep((to - from) / (width / 110));
  pen.textAlign = "center";
  pen.fillRect(LEFT, y, width, 1);
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    pen.fillRect(Math.round(xOf(tick * step, width)), y, 1, 5);
    pen.fillText(short(tick * step, 13), xOf(tick * step, width), y + 14);
  }
  pen.fillText("Simulated time (s)", LEFT + width / 2, y + 31);
}

function kindsInLegend() {
  const range = run.frequencies.map((hertz) => short(hertz / 1e9)).join(" to ");
  return [...new Set(visible.map((i) => spans.kind[i]))].sort((a, b) => a - b).map((kind) =>
    kind === COMPUTE
      ? legendEntry(`compute at ${range} GHz`, `linear-gradient(90deg, ${data.shades})`)
      : legendEntry(data.kinds[kind], data.colours[kind]));
}

function legendEntry(words, background, outline) {
  const entry = document.createElement("span"), swatch = document.createElement("i");
  swatch.style.background = background;
  if (outline) Object.assign(swatch.style, { clipPath: `polygon(${outline})`, height: "1.2em" });
  entry.append(swatch, words);
  return entry;
}
