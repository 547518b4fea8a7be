// Names come from the repository, so they reach the page only as text.
const INTERVAL_MS = 2000;
const WINDOW_MS = 60000;
const element = (id) => document.getElementById(id);
let readings = [];

class Reading {
  time = performance.now();
  #series = new Map();

  constructor(text) {
    const plain = (value) => value.replace(/\\(.)/g, (_, mark) => (mark === "n" ? "\n" : mark));
    for (const line of text.split("\n")) {
      const [, name, list = "", value] = line.match(/^(\w+)(?:\{(.*)\})? (\S+)$/s) ?? [];
      if (!name) continue;
      const pairs = [...list.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
      const labels = Object.fromEntries(pairs.map(([, key, quoted]) => [key, plain(quoted)]));
      if (!this.#series.has(name)) this.#series.set(name, []);
      this.#series.get(name).push({ labels, value: Number(value) });
    }
  }

  all(name, wanted = {}) {
    const fits = ({ labels }) => Object.entries(wanted).every(([key, is]) => labels[key] === is);
    return (this.#series.get(name) ?? []).filter(fits);
  }

  sum(name, wanted) {
    return this.all(name, wanted).reduce((sum, { value }) => sum + value, 0);
  }
}

const NOTHING = new Reading("");
const whole = (number) => Math.round(number).toLocaleString("en");
const brief = (number) => (number >= 100 ? whole(number) : String(Number(number.toPrecision(2))));
const size = (bytes) =>
  bytes >= 2 ** 30 ? `${brief(bytes / 2 ** 30)} GiB` : `${whole(bytes / 2 ** 20)} MiB`;

function duration(seconds) {
  if (Number.isNaN(seconds)) return "–";
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [length, name] = units.find(([length]) => seconds >= length) ?? [0.001, "ms"];
  return `${brief(seconds / length)} ${name}`;
}

/** As Prometheus does it: a straight line within the bucket. */
function percentile(share, now, then, model) {
  const earlier = then.all("despina_request_seconds_bucket", model);
  const buckets = now.all("despina_request_seconds_bucket", model).map(({ labels, value }, n) => ({
    bound: labels.le,
    count: value - (earlier[n]?.value ?? 0),
  }));
  const rank = share * buckets.at(-1).count;
  if (!rank) return "–";
  const index = buckets.findIndex(({ count }) => count >= rank);
  const [low, high] = [buckets[index - 1] ?? { bound: 0, count: 0 }, buckets[index]];
  if (high.bound === "+Inf") return `over ${duration(Number(low.bound))}`;
  const way = (rank - low.count) / (high.count - low.count);
  return duration(Number(low.bound) + way * (high.bound - low.bound));
}

/** A cell is a text, or a text and its class. */
function fill(table, rows) {
  const body = element(table).tBodies[0];
  body.replaceChildren();
  for (const cells of rows) {
    const row = body.insertRow();
    for (const [textContent, className = ""] of cells.map((cell) => [cell].flat())) {
      Object.assign(row.insertCell(), { textContent, className });
    }
  }
}

function show(now, then) {
  const seconds = (now.time - then.time) / 1000;
  const rate = (increase) => (seconds ? brief(increase / seconds) : "–");
  const failedLoads = now.all("despina_model_load_failed").filter(({ value }) => value);
  const served = now.all("nv_inference_request_success");
  let allAnswers = 0;
  const rows = served.map(({ labels: model, value: answered }) => {
    // A version that was unloaded and loaded again counts from zero.
    const before = then.sum("nv_inference_request_success", model);
    const recent = answered >= before ? answered - before : answered;
    const [base, look] = recent && answered >= before ? [then, ""] : [NOTHING, "faint"];
    const increase = (name) => now.sum(name, model) - base.sum(name, model);
    const failures = (reason) => now.sum("nv_inference_request_failure", { ...model, reason });
    const [refused, failed] = [failures("REJECTED"), failures("BACKEND") + failures("OTHER")];
    const isStale = failedLoads.some(({ labels }) => labels.model === model.model);
    let state = isStale ? ["serving; its reload failed", "bad"] : ["serving", "good"];
    if (!now.sum("despina_model_ready", model)) state = ["not ready", "bad"];
    allAnswers += recent;
    return [
      model.model,
      state,
      model.version,
      rate(recent),
      whole(now.sum("nv_inference_pending_request_count", model)),
      [percentile(0.5, now, base, model), look],
      [percentile(0.99, now, base, model), look],
      [duration(increase("despina_queue_seconds_sum") / increase("despina_queue_seconds_count")), look],
      whole(answered),
      [whole(refused), refused ? "bad" : ""],
      [whole(failed), failed ? "bad" : ""],
    ];
  });
  for (const { labels } of failedLoads) {
    if (served.every((series) => series.labels.model !== labels.model)) {
      rows.push([labels.model, ["failed to load", "bad"], ...Array(9).fill("")]);
    }
  }
  fill("models", rows);

  const alarms = now.all("despina_integrity_alarms");
  fill("alarms", alarms.map(({ labels: { model, operator, symptom, outcome, core }, value }) => [
    model, operator, symptom, [outcome, outcome === "failed" ? "bad" : ""], core || "–", whole(value),
  ]));
  element("alarms").hidden = !alarms.length;
  element("no-alarms").hidden = alarms.length > 0;

  const notices = now.all("despina_core_retired").filter(({ value }) => value)
    .map(({ labels }) => `Core ${labels.core} computed wrongly, and is no longer used.`);
  if (now.sum("despina_repository_poll_failed")) notices.push("The repository cannot be read.");
  if (now.sum("despina_memory_refusals") > then.sum("despina_memory_refusals")) {
    notices.push("Work is being refused for lack of memory.");
  }
  const item = (textContent) => Object.assign(document.createElement("li"), { textContent });
  element("notices").replaceChildren(...notices.map(item));

  const { id, release } = now.all("despina_info")[0].labels;
  const [held, budget] = ["held", "budget"].map((part) => now.sum(`despina_memory_${part}_bytes`));
  const cpu = "process_cpu_seconds_total";
  const busy = (now.sum(cpu) - then.sum(cpu)) / seconds;
  document.title = element("name").textContent = `${id} ${release}`;
  element("rate").textContent = rate(allAnswers);
  element("cpu").textContent = seconds && now.all(cpu).length ? busy.toFixed(2) : "–";
  element("memory").textContent = `${size(held)} of ${size(budget)}`;
  element("uptime").textContent = duration(now.sum("despina_uptime_seconds"));
  showState(now.sum("despina_ready") ? "Ready" : "Not ready");
}

function showState(textContent) {
  Object.assign(element("state"), { textContent, className: textContent === "Ready" ? "good" : "bad" });
  document.body.classList.toggle("stale", textContent === "No answer");
}

async function refresh() {
  try {
    const reply = await fetch("metrics", { signal: AbortSignal.timeout(5 * INTERVAL_MS) });
    if (!reply.ok) throw new Error(reply.statusText);
    const now = new Reading(await reply.text());
    const uptime = (reading) => reading.sum("despina_uptime_seconds");
    const stillCounts = (old) => now.time - old.time <= WINDOW_MS && uptime(old) <= uptime(now);
    readings = [...readings.filter(stillCounts), now];
    show(now, readings[0]);
  } catch (error) {
    console.warn(error);
    showState("No answer");
  }
  setTimeout(refresh, INTERVAL_MS);
}

refresh();
