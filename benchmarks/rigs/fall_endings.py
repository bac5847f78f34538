"""Made-up endings for staged falls, whose recordings stop within seconds or show the volunteer getting up."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mibes.tasks.fall.motion import Samples, strength_g

ENDING_S = 30
SENSOR_NOISE_G = 0.01
STUNNED_S = 2.0
STRUGGLE_G = 0.3  # on each axis


def lying_still(samples: Samples, rng: np.random.Generator) -> Samples:
    """The whole recording, and then its last position with a sensor's noise."""
    times_s, rest = _rest_after(samples)
    noise = rng.normal(0, SENSOR_NOISE_G, (len(times_s), 3))
    return np.vstack([samples, np.column_stack([times_s, rest + noise])])


def struggling(samples: Samples, rng: np.random.Generator) -> Samples:
    """The recording until 2 s after its strongest sample, and then arm movements of 1 to 2 Hz with no pause."""
    kept = samples[samples[:, 0] <= samples[strength_g(samples).argmax(), 0] + STUNNED_S]
    times_s, rest = _rest_after(kept)
    waves = gaussian_filter1d(rng.normal(size=(len(times_s), 3)), 0.1 * len(times_s) / ENDING_S, axis=0)
    return np.vstack([kept, np.column_stack([times_s, rest + STRUGGLE_G * waves / waves.std(axis=0)])])


def _rest_after(samples: Samples) -> tuple[Samples, Samples]:
    step_s = np.ptp(samples[:, 0]) / len(samples)
    down = samples[-5:, 1:].mean(axis=0)
    return samples[-1, 0] + np.arange(step_s, ENDING_S, step_s), down / np.linalg.norm(down)
