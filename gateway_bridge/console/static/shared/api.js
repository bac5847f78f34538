// Requests to the bridge, and who is signed in.
import { toast } from "./toast.js";

const TIMEOUT_MS = 8000;
const UPLOAD_TIMEOUT_MS = 120_000;
const MOST_UPLOAD_MB = 10;

export const session = {};

// With no body it reads. A body is a plain object, or a file.
export async function ask(path, body) {
  const isFile = body instanceof Blob;
  const request = { signal: AbortSignal.timeout(isFile ? UPLOAD_TIMEOUT_MS : TIMEOUT_MS) };
  if (isFile && body.size > MOST_UPLOAD_MB * 2 ** 20) {
    throw Object.assign(new Error(`A file may have up to ${MOST_UPLOAD_MB} MB.`), { status: 413 });
  }
  if (body) {
    request.method = "POST";
    request.body = isFile ? body : JSON.stringify(body);
    request.headers = {
      "Content-Type": isFile ? "application/octet-stream" : "application/json",
      "X-CSRF": session.csrf ?? "",
    };
  }
  let response;
  let answer;
  try {
    response = await fetch(`api/${path}`, request);
    answer = await response.json();
  } catch {
    throw Object.assign(new Error("That did not reach the bridge. Try again."), { status: 0 });
  }
  if (response.ok) return answer;
  const message = typeof answer.detail === "string" ? answer.detail : "The bridge refused that.";
  throw Object.assign(new Error(message), { status: response.status, alarm: answer.alarm });
}

// Asks for the page that is showing to be drawn again.
export const redraw = () => dispatchEvent(new Event("redraw"));

// The bridge's answer, or false. A failure is always shown, and so is an answer in words.
export async function act(path, body = {}) {
  try {
    const answer = await ask(path, body);
    if (typeof answer === "string") toast(answer);
    redraw();
    return answer ?? true;
  } catch (error) {
    toast(error.message);
    return false;
  }
}
