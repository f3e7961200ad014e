"use strict";
// Everything from the server reaches the page as text nodes, so no name can become markup.

const REFRESH_MS = 3000;
const byId = (id) => document.getElementById(id);
const percent = (fraction) => `${Math.round(100 * fraction)}%`;
let token = ""; // kept in memory only
let timer;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.map((child) => child ?? ""));
  return made;
}

const named = (name) => element("span", name ? "" : "muted", name || "hidden");
const caption = (left, right) => element("div", "caption", left, right);

function bar(total, parts) {
  const pieces = Object.entries(parts).map(([kind, amount]) => {
    const piece = element("span", kind);
    piece.style.width = `${(100 * amount) / (total || 1)}%`;
    return piece;
  });
  return element("div", "bar", ...pieces);
}

function age(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["m", 60]].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.max(Math.floor(seconds / size), 0)}${unit}`;
}

function totals({ gangs, batch, gpus }) {
  const all = Object.values(gpus).reduce((sum, count) => sum + count, 0);
  return [
    [gangs.running, "gangs running"],
    [gangs.waiting, "gangs waiting"],
    [batch.running ?? 0, "batch jobs running"],
    [batch.waiting ?? 0, "batch jobs waiting"],
    ...(all ? [[`${gpus.pods + gpus.batch} / ${all}`, "GPUs allocated"], [gpus.stranded, "GPUs stranded"]] : []),
  ].map(([figure, label]) => element("div", "total", element("b", "", figure), element("span", "muted", label)));
}

function meter(label, { pods, batch, total }) {
  const figure = element("span", "", `${pods + batch}/${total}`);
  const made = element("div", "meter", element("span", "", label), bar(total, { pods, batch }), figure);
  made.title = `${label}: ${pods} by pods, ${batch} by batch jobs`;
  return total ? made : "";
}

function node({ name, partitions, problem, cpus, gpus }) {
  const note = element("span", problem ? "bad" : "muted", problem ?? partitions.join(", "));
  return element("div", "node", caption(element("b", "", name), note), meter("CPU", cpus), meter("GPU", gpus));
}

function queueRow({ kind, job, name, owner, members, state, seconds, reason, detail }) {
  const cell = (...children) => element("td", "", ...children);
  const why = cell(reason);
  why.title = detail ?? "";
  return element(
    "tr", "",
    cell(job), cell(element("i", kind), named(name)), cell(owner), cell(members),
    element("td", state, state), cell(age(seconds)), why,
  );
}

function share({ name, depth, entitlement, use }) {
  const drawn = bar(1, { [use > entitlement ? "over" : "use"]: use });
  drawn.appendChild(element("span", "mark")).style.left = `${100 * entitlement}%`;
  const figures = element("span", "muted", `${percent(use)} used, entitled to ${percent(entitlement)}`);
  const heading = caption(named(name), figures);
  heading.style.paddingLeft = `${depth}em`;
  return element("div", "entry", heading, drawn);
}

function gpuHours({ name, allocated, used }, _, [largest]) {
  const digits = allocated < 10 ? 2 : 0;
  const figures = element("span", "muted", `${used.toFixed(digits)} of ${allocated.toFixed(digits)} h`);
  const drawn = bar(largest.allocated, { pods: used, idle: allocated - used });
  return element("div", "entry", caption(named(name), figures), drawn);
}

function draw(status) {
  byId("site").textContent = `cluster ${status.cluster}, Slurm ${status.release}`;
  byId("viewer").textContent = status.viewer;
  byId("sign-in").hidden = Boolean(status.viewer);
  byId("signed-in").hidden = !status.viewer;
  byId("totals").replaceChildren(...totals(status));
  byId("nodes").replaceChildren(...status.nodes.map(node));
  byId("queue").replaceChildren(...status.queue.map(queueRow));
  byId("queue-note").textContent = status.unlisted
    ? `And ${status.unlisted} more; sbridge queue lists them all.`
    : status.queue.length ? "" : "Nothing waits or runs.";
  byId("shares").replaceChildren(...(status.shares?.map(share) ?? ["Slurm gave no fair-share tree."]));
  byId("gpu-section").hidden = !status.gpuHours?.length;
  byId("gpu-hours").replaceChildren(...(status.gpuHours?.map(gpuHours) ?? []));
}

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
}

async function refresh(lingering = "") {
  const sent = token;
  try {
    const reply = await fetch("status.json", { headers: sent ? { Authorization: `Bearer ${sent}` } : {} });
    const body = await reply.text();
    if (sent !== token) return; // a newer request is under way
    if (reply.status === 401 && sent) {
      token = "";
      return refresh(body);
    }
    if (reply.ok) {
      const status = JSON.parse(body);
      draw(status);
      complain(status.stale ? "Slurm or Kubernetes does not answer; this is the last known state." : lingering);
    } else {
      complain(body);
    }
  } catch {
    complain("The bridge does not answer; this is the last known state.");
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MS, lingering);
}

function useToken(text) {
  token = text.trim().replace(/^bearer\s+/i, "").replace(/[^!-~]/g, "");
  byId("token").value = "";
  clearTimeout(timer);
  refresh();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(byId("token").value);
});
byId("sign-out").addEventListener("click", () => useToken(""));
refresh();
