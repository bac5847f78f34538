// The floors that a person covers, and where they are paged.
import { act, ask, session } from "../shared/api.js";
import { $, button, note, quiet, row } from "../shared/dom.js";
import { field, openForm, tick } from "../shared/sheets.js";

export function showDuty(floors) {
  const isAll = floors.length === session.floors.length;
  const words = isAll ? "On duty" : `On duty: ${floors.length > 1 ? `${floors.length} floors` : floors[0]}`;
  $("#duty").textContent = floors.length ? words : "Go on duty";
}

function floorTick(floor, names, isMine) {
  const others = names.filter((name) => name !== session.name);
  const words = [floor, quiet(others.length ? `with ${others.join(", ")}` : "nobody else")];
  return tick(words, "floors", isMine, floor);
}

function openAddressForm(pagedBy) {
  const now = pagedBy ? "This replaces your address. Leave it empty to stop being paged." : "";
  openForm({
    title: "Where you are paged",
    fields: [
      note(`Your admin can give you an address, such as ntfy://server/topic. ${now}`),
      field("Address", "address", { maxLength: 1000, autocapitalize: "none", spellcheck: false }),
    ],
    submitWords: "Save address",
    save: (data) => ask("duty/address", Object.fromEntries(data)),
  });
}

$("#duty").onclick = async () => {
  const { me, cover } = await ask("duty");
  openForm({
    title: "The floors that you cover",
    fields: [
      Object.entries(cover).map(([floor, names]) => floorTick(floor, names, me.floors.includes(floor))),
      note("This lasts 14 hours. Tick none to go off duty. A call that nobody answers goes to everyone."),
      row(
        button(me.paged_by ? `Paged by ${me.paged_by}…` : "Get paged…", () => openAddressForm(me.paged_by)),
        me.paged_by && button("Send a test page", () => act("duty/test")),
      ),
    ],
    submitWords: "Save",
    save: (data) => ask("duty/floors", { floors: data.getAll("floors") }),
  });
};
