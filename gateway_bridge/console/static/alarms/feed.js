// The stream of alarms from the bridge, shared between all of a browser's tabs.
//
// A browser gives a site only six connections, and a stream holds one for good. So only the tab that connected
// last keeps a stream, and passes on what it hears. Any tab that stops hearing connects for itself.

const EVENTS = ["message", "closed", "beat", "signed-out"];

export class Feed {
  #tabs = new BroadcastChannel("mibes-feed");
  #stream = null;
  #connectedAt = 0;
  #onEvent;

  // `onEvent` gets each event's name and body. `onOrphaned` is called when the tab that had the stream has gone.
  constructor(onEvent, onOrphaned) {
    this.#onEvent = onEvent;
    this.#tabs.onmessage = ({ data: { name, body } }) => {
      if (name === "connected") {
        if (body > this.#connectedAt) this.disconnect();
      } else if (name === "leaving") {
        onOrphaned();
      } else {
        onEvent(name, body);
      }
    };
    addEventListener("pagehide", () => this.#handOver());
    document.addEventListener("freeze", () => this.#handOver());
  }

  connect() {
    this.disconnect();
    this.#connectedAt = Date.now() + Math.random(); // the fraction settles a tie
    this.#tabs.postMessage({ name: "connected", body: this.#connectedAt });
    this.#stream = new EventSource("api/events");
    for (const name of EVENTS) {
      this.#stream.addEventListener(name, (event) => {
        const body = JSON.parse(event.data);
        this.#tabs.postMessage({ name, body });
        this.#onEvent(name, body);
      });
    }
  }

  disconnect() {
    this.#stream?.close();
    this.#stream = null;
  }

  #handOver() {
    if (!this.#stream) return;
    this.disconnect();
    this.#tabs.postMessage({ name: "leaving" });
  }
}
