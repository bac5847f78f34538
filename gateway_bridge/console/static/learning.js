import { $, ask, draw, make, table } from "./page.js";

const percent = (share) => (share === undefined ? "–" : `${(100 * share).toFixed(1)}%`);
const bar = (value) => make("progress", { value: value ?? 0 });
const panel = (title, ...children) => make("div", { className: "panel" }, make("h2", {}, title), ...children);
const words = (text) => text && make("p", {}, text);

function against(metric, model, rule) {
  const row = (name, scores) => [name, percent(scores[metric]), bar(scores[metric])];
  return metric in model && table(["On records set aside", metric, ""], [row("Model", model), row("Rule", rule)]);
}

function inUse(model, notices, trouble) {
  if (!model) return panel("Rooms come from the strongest signal", words(trouble ? `The model is not in use: ${trouble}.` : "No room model has been released yet. Survey the ward, and then train."));
  const when = `Trained on ${new Date(model.trained_ms).toLocaleString()}${model.simulated ? ", on simulated data" : ""}.`;
  return panel("Rooms come from the learned model", words(when), ...notices.map(words), against("accuracy", model.metrics, model.rule));
}

function lastRun([task, run]) {
  const nodes = Object.entries(run.rounds.findLast((round) => round.counted)?.nodes ?? {});
  const rounds = run.rounds.map((round) => {
    const remarks = Object.entries({ ...round.resting, ...round.refused, ...round.absent, ...round.bounded }).map((pair) => pair.join(" "));
    const score = round.metrics[run.headline];
    return [round.number, percent(score), bar(score), [!round.counted && "not counted", ...remarks, round.failure].filter(Boolean).join("; ")];
  });
  return panel(
    `The last ${task} run: ${run.state}${run.simulated ? ", on simulated data" : ""}`,
    words(run.failure || run.release),
    against(run.headline, run.metrics, run.rule),
    make("h2", {}, "The zones' weights"),
    table(["Node", "Examples", "Severe", "Weight", ""], nodes.map(([name, n]) => [name, n.examples, n.severe, percent(n.weight), bar(n.weight)])),
    make("h2", {}, "Rounds"),
    table(["Round", run.headline, "", ""], rounds),
  );
}

export async function drawLearning() {
  const { runs, model, notices, trouble } = await ask("learning");
  const audit = make("p", {}, make("a", { href: "api/audit.csv" }, "Download the alarms' audit log"));
  draw($("#page-learning"), inUse(model, notices, trouble), Object.entries(runs).map(lastRun), audit);
}
