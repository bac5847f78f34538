// The Learning page: each task's models, and its last run.
import { act, ask, redraw } from "../shared/api.js";
import { $, button, chip, draw, make, note, panel, row, table } from "../shared/dom.js";
import { openForm } from "../shared/sheets.js";
import { capitalised, dayAndClock } from "../shared/words.js";

const NO_SERVER =
  "The server cannot be reached, so nothing can be trained or rolled back. Alarms do not need it.";

const percent = (share) => (typeof share === "number" ? `${(100 * share).toFixed(1)}%` : "–");
const bar = (value) => make("progress", { value: value ?? 0 });
const words = (text) => text && make("p", {}, text);
const notice = (text) => text && make("p", { className: "notice" }, text);

const openRuns = new Set(); // the tasks whose rounds are showing

export async function drawLearning() {
  const { tasks, rooms, has_server } = await ask("learning");
  const panels = tasks.map((task) => taskPanel(task, task.task === "room" && rooms, has_server));
  draw($("#page-learning"), !has_server && notice(NO_SERVER), panels);
}

function standing({ has_model, versions }, rooms) {
  const inUse = versions.find(({ state }) => state === "in use");
  if (rooms?.trouble) return `The model is not in use: ${rooms.trouble}.`;
  if (inUse) return `Version ${inUse.number} is in use.`;
  if (has_model) return "A model is in use.";
  return versions.length ? "No model is in use, as it was rolled back." : "No model has been released yet.";
}

function taskPanel(about, rooms, hasServer) {
  const { task, versions, run, is_training, news } = about;
  const source = rooms && `Rooms come from the ${rooms.by_model ? "learned model" : "strongest signal"}.`;
  const canRollBack = hasServer && !is_training && versions.some(({ state }) => state === "in use");
  const train = () => act(`learning/${task}/train`);
  const headings = ["Version", "Trained", capitalised(versions[0]?.metric ?? "score"), "Rule", ""];
  const section = panel(
    capitalised(task),
    make("p", {}, source && make("span", {}, source), " ", standing(about, rooms)),
    rooms?.notices?.map(notice),
    words(news),
    row(
      button(is_training ? "Training…" : "Train now", train, {
        className: "primary",
        disabled: !hasServer || is_training,
      }),
      button("Roll back…", () => confirmRollBack(task, null), { disabled: !canRollBack }),
    ),
    versions.length > 0 &&
      table(
        headings,
        versions.map((version) => versionRow(task, version, hasServer)),
      ),
    run && lastRun(task, run),
  );
  section.id = `task-${task}`;
  return section;
}

function versionRow(task, { number, trained_ms, score, rule, simulated, epsilon, state }, hasServer) {
  const use = button("Use…", () => confirmRollBack(task, number), {
    className: "small",
    disabled: !hasServer,
  });
  const marks = [
    state && chip(state, state === "in use" ? "fine" : "plain"),
    simulated && chip("simulated"),
    epsilon && chip(`ε ${epsilon}`, "plain"),
  ];
  return [
    row(number, marks),
    dayAndClock(trained_ms),
    percent(score),
    percent(rule),
    state !== "in use" && use,
  ];
}

function confirmRollBack(task, to) {
  openForm({
    title: to ? `Use version ${to} of the ${task} model?` : `Roll back the ${task} model?`,
    fields: words(
      to
        ? "It takes over at once."
        : "The version before it takes over at once. If there is none, no model is used.",
    ),
    submitWords: to ? "Use it" : "Roll back",
    save: () => ask(`learning/${task}/rollback`, { to }),
  });
}

function lastRun(task, run) {
  const isOpen = openRuns.has(task) || run.state === "running";
  const toggle = () => {
    if (!openRuns.delete(task)) openRuns.add(task);
    redraw();
  };
  return [
    make("h3", {}, `The last run: ${run.state}${run.simulated ? ", on simulated data" : ""}`),
    words(run.failure || run.release),
    run.unmasked_because && note(`Nothing was masked: ${run.unmasked_because}`),
    run.state !== "running" &&
      button(isOpen ? "Hide the rounds" : "Show the rounds", toggle, { className: "small" }),
    isOpen && [weights(run), rounds(run)],
  ];
}

function weights(run) {
  const nodes = Object.entries(run.rounds.findLast((round) => round.counted)?.nodes ?? {});
  const nodeRow = ([name, { examples, severe, weight }]) => [
    name,
    examples,
    severe,
    percent(weight),
    bar(weight),
  ];
  return table(["Node", "Examples", "Severe", "Weight", ""], nodes.map(nodeRow));
}

function rounds(run) {
  const roundRow = (round) => {
    const reasons = Object.entries({ ...round.resting, ...round.refused, ...round.absent, ...round.bounded });
    const remarks = [
      !round.counted && "not counted",
      ...reasons.map((pair) => pair.join(" ")),
      round.failure,
    ];
    const score = round.metrics[run.headline];
    return [round.number, percent(score), bar(score), remarks.filter(Boolean).join("; ")];
  };
  return table(["Round", capitalised(run.headline), "", ""], run.rounds.map(roundRow));
}
