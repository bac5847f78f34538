// Each sound is a list of pitches, and repeats after so many seconds.
const SOUNDS = {
  emergency: { notes: [880, 660, 880, 660, 880], every: 2 },
  stale: { notes: [330, 220], every: 4 },
  fault: { notes: [440], every: 30 },
};

// Without this, an iPhone whose switch is on silent plays no Web Audio.
if (navigator.audioSession) navigator.audioSession.type = "playback";

const audio = new AudioContext();
let last = { name: null, at: 0 };

for (const gesture of ["pointerup", "click", "keydown"]) addEventListener(gesture, () => audio.resume());
// A phone call interrupts the audio, which does not come back by itself.
document.addEventListener("visibilitychange", () => audio.resume());

// Browsers keep a page silent until someone has touched it.
export const isBlocked = () => audio.state !== "running";

export function sound(name) {
  const now = performance.now() / 1000;
  if (isBlocked() || (name === last.name && now - last.at < SOUNDS[name].every)) return;
  last = { name, at: now };
  SOUNDS[name].notes.forEach((frequency, place) => {
    const tone = new OscillatorNode(audio, { frequency, type: "square" });
    tone.connect(new GainNode(audio, { gain: 0.25 })).connect(audio.destination);
    tone.start(audio.currentTime + place * 0.22);
    tone.stop(audio.currentTime + place * 0.22 + 0.17);
  });
  if (name === "emergency") navigator.vibrate?.([300, 100, 300]);
}
