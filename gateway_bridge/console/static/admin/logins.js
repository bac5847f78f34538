// The staff's logins. The bridge makes each password, and shows it once.
import { act, ask, session } from "../shared/api.js";
import { $, button, draw, make, note, quiet, table } from "../shared/dom.js";
import { choice, closeSheets, field, openForm, openMessage } from "../shared/sheets.js";
import { byName, capitalised } from "../shared/words.js";

const ROLES = [
  ["staff", "Staff"],
  ["admin", "Admin"],
];

export async function drawLogins() {
  const logins = (await ask("logins")).sort(byName);
  draw($("#logins div"), table(["Name", "Role", "On duty", "Paged by", ""], logins.map(loginRow), "stacked"));
}

function loginRow({ name, role, floors, paged_by }) {
  const change = button("Change…", () => openChoices(name, role), {
    className: "small",
    ariaLabel: `Change ${name}`,
  });
  return [
    make("strong", {}, name),
    capitalised(role),
    floors.join(", "),
    paged_by,
    name === session.name ? quiet("You") : change,
  ];
}

function openChoices(name, role) {
  const otherRole = role === "admin" ? "staff" : "admin";
  const changeRole = async () => (await act("logins/role", { name, role: otherRole })) && closeSheets();
  const choices = [
    button("Give a new password…", () => confirmPassword(name)),
    button(`Make ${otherRole}`, changeRole),
    button("Remove the login…", () => confirmRemoval(name)),
  ];
  openMessage(name, make("div", { className: "grid" }, choices));
}

function showPassword(name, { password }) {
  const advice = note("Give it to them now. It cannot be shown again.");
  openMessage(`The password for ${name}`, make("p", { className: "password" }, password), advice);
}

function confirmPassword(name) {
  openForm({
    title: `Give ${name} a new password?`,
    fields: note("They will be signed out everywhere."),
    submitWords: "Make a new password",
    save: async () => showPassword(name, await ask("logins/password", { name })),
  });
}

function confirmRemoval(name) {
  openForm({
    title: `Remove ${name}?`,
    fields: note(
      "They will be signed out everywhere, and no longer paged. Their name stays on the calls that they answered.",
    ),
    submitWords: "Remove login",
    save: () => ask("logins/remove", { name }),
  });
}

$("#add-login").onclick = () =>
  openForm({
    title: "Add a login",
    fields: [
      field("Name", "name", { required: true, maxLength: 64 }),
      choice("Role", "role", ROLES, "staff"),
    ],
    submitWords: "Add login",
    save: async (data) => showPassword(data.get("name"), await ask("logins/add", Object.fromEntries(data))),
  });
