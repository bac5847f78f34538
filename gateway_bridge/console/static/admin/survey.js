// The Survey page: an admin carries a tag about, and taps each room on entering it.
import { act, ask, redraw, session } from "../shared/api.js";
import { $, button, draw, make, note, table } from "../shared/dom.js";
import { openForm } from "../shared/sheets.js";
import { alphabetical, dayAndClock, duration, length, plural } from "../shared/words.js";

const chooser = $("#carried");
const tell = (action, body) => act(`survey/${chooser.value}/${action}`, body);

export async function drawSurvey() {
  const { rooms, stays, walks, tags } = await ask("survey");
  rooms.sort((a, b) => alphabetical(a.room, b.room));
  drawTags(tags, walks);
  const walk = walks[chooser.value];
  draw($("#survey-progress"), progress(rooms));
  draw($("#survey-walk"), walkBar(walk));
  draw(
    $("#survey-rooms"),
    rooms.map((need) => roomButton(need, walk)),
  );
  draw($("#survey-stays div"), table(["Saved", "Tag", "Room", "Heard for", ""], stays.map(stayRow)));
  $("#survey-stays summary").textContent = `Latest stays: ${stays.length}`;
}

// A walk that this person began is taken up again, as after a reload.
function drawTags(tags, walks) {
  const chosen = chooser.value || (Object.keys(walks).find((tag) => walks[tag].by === session.name) ?? "");
  const option = ({ tag, name }) =>
    new Option(walks[tag] ? `${name}, carried by ${walks[tag].by}` : name, tag);
  draw(chooser, new Option(tags.length ? "Choose a tag" : "No tag can be heard", ""), tags.map(option));
  chooser.value = tags.some(({ tag }) => String(tag) === chosen) ? chosen : "";
  chooser.disabled = walks[chooser.value]?.by === session.name;
}

function progress(rooms) {
  const enough = rooms.filter((need) => need.enough).length;
  const missingSeconds = rooms.reduce((sum, need) => sum + need.training_s + need.check_s, 0);
  const words = missingSeconds
    ? `${enough} of ${plural(rooms.length, "room")} have enough. About ${length(missingSeconds)} of walking is left.`
    : "Every room has enough. A model can now be trained, under Learning.";
  return [make("p", {}, words), make("progress", { max: rooms.length, value: enough })];
}

function walkWords(walk) {
  if (!walk)
    return chooser.value
      ? "Tap the room that you are in, to begin a walk."
      : "Choose the tag that you are carrying.";
  const kind = walk.is_check ? "Check walk" : "Training walk";
  if (!walk.room) return `${kind}, paused.`;
  if (!walk.is_heard) return `▲ The tag cannot be heard in ${walk.room}. This time does not count.`;
  return `${kind}. Recording ${walk.room}, ${duration(walk.heard_s)}.`;
}

function walkBar(walk) {
  return [
    make("p", { className: walk?.room && !walk.is_heard ? "bad" : "" }, walkWords(walk)),
    button("Wrong room", () => tell("discard"), { disabled: !walk?.room }),
    button("Pause", () => tell("enter", { room: null }), { disabled: !walk?.room }),
    button("Finish walk", () => tell("finish"), { disabled: !walk, className: "primary" }),
  ];
}

function needWords({ enough, training_s, training_walks, check_s }, walk) {
  if (enough) return "✓ Enough";
  if (walk) {
    const seconds = walk.is_check ? check_s : training_s;
    return seconds ? `Needs ${length(seconds)}` : "Done for this walk";
  }
  const walks = Math.max(training_walks, Math.sign(training_s)) + Math.sign(check_s);
  return `Needs ${length(training_s + check_s)} in ${plural(walks, "walk")}`;
}

function roomButton(need, walk) {
  const { room } = need;
  const isHere = walk?.room === room;
  const recording = isHere && (walk.is_heard ? `● Recording, ${duration(walk.heard_s)}` : "▲ Not heard");
  const contents = [
    make("strong", {}, room),
    make("span", {}, needWords(need, walk)),
    make("span", {}, recording),
  ];
  const properties = {
    className: `room-button ${need.enough ? "enough" : ""}`,
    ariaPressed: isHere,
    disabled: !chooser.value,
  };
  return button(contents, () => tell("enter", { room }), properties);
}

function stayRow({ tag, entered_ms, room, seconds }) {
  const confirm = () =>
    openForm({
      title: `Delete this stay in ${room}?`,
      fields: note(
        `Tag ${tag}, ${length(seconds)}, saved ${dayAndClock(entered_ms)}. No later model will learn from it.`,
      ),
      submitWords: "Delete stay",
      save: () => ask(`survey/${tag}/stays/${entered_ms}/delete`, {}),
    });
  return [
    dayAndClock(entered_ms),
    tag,
    room,
    length(seconds),
    button("Delete…", confirm, { className: "small" }),
  ];
}

chooser.onchange = redraw;
