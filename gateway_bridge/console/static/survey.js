import { $, act, ask, draw, duration, make } from "./page.js";

let chosen = null;

async function tell(action, body) {
  await act(`survey/${chosen}/${action}`, body);
  await drawSurvey();
}

export async function drawSurvey() {
  const [{ tags }, { rooms, walks, wanted }] = await Promise.all([ask("ward"), ask("survey")]);
  const walk = walks[chosen];
  const choose = ({ tag, name }) => {
    const onclick = () => {
      chosen = tag;
      drawSurvey();
    };
    return make("button", { ariaPressed: tag === chosen, disabled: Boolean(walk) && tag !== chosen, onclick }, name, walks[tag] && " (walking)");
  };
  const roomButton = ({ room, seconds, walks: count, enough }) =>
    make(
      "button",
      { className: "room-button", ariaPressed: walk?.room === room, disabled: chosen === null, onclick: () => tell("enter", { room }) },
      make("strong", {}, room),
      make("span", {}, walk?.room === room ? `● Recording, ${duration(walk.stay_s)}` : enough ? "✓ Enough" : "Needs more"),
      make("small", {}, `${duration(seconds)} from ${count} ${count === 1 ? "walk" : "walks"}`),
    );
  draw(
    $("#page-survey"),
    make("h2", {}, "1. Choose the tag that you are carrying"),
    make("div", { className: "row" }, tags.length ? tags.map(choose) : "No tag has been heard yet."),
    make("h2", {}, "2. Walk, and tap each room as you enter it"),
    make("div", { className: "grid" }, rooms.map(roomButton)),
    make(
      "div",
      { className: "row" },
      make("button", { disabled: !walk?.room, onclick: () => tell("enter", { room: null }) }, "Pause"),
      make("button", { className: "primary", disabled: !walk, onclick: () => tell("finish") }, "Finish walk"),
    ),
    make("p", { className: "quiet" }, `Move about in each room. Each needs ${wanted[0] / 60} minutes, over at least ${wanted[1]} walks. A stay is saved at your next tap, and is thrown away after 10 minutes without one.`),
  );
}
