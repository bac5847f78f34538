// The Setup page: logins, bought buttons, floor plans, and a list of residents from a file.
import { ask } from "../shared/api.js";
import { $ } from "../shared/dom.js";
import { drawButtons } from "./buttons.js";
import { drawLogins } from "./logins.js";
import { drawPlans } from "./plans.js";

export const drawSetup = () => Promise.all([drawLogins(), drawButtons(), drawPlans()]);

// The answer stays on the page, as it may name a line that has to be mended.
$("#import input").onchange = async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  const kind = file.name.toLowerCase().endsWith(".xlsx") ? "xlsx" : "csv";
  const outcome = $("#import [role=status]");
  try {
    outcome.textContent = await ask(`residents/import/${kind}`, file);
    outcome.className = "good";
  } catch (error) {
    outcome.textContent = `Nothing was imported. ${error.message}`;
    outcome.className = "notice";
  }
  target.value = "";
};
