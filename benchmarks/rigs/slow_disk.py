"""Make a process's disk slow, by putting a sleep in front of the C library's fsync."""

import subprocess
from pathlib import Path

SOURCE = r"""
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The delay is read afresh every 50 ms, so that lowering it releases a call that is already waiting.
static void delay() {
  for (double waited_s = 0;; waited_s += 0.05) {
    double wanted_s = 0;
    if (FILE* file = fopen(getenv("FSYNC_DELAY_FILE"), "r")) {
      if (fscanf(file, "%lf", &wanted_s) != 1) wanted_s = 0;
      fclose(file);
    }
    if (waited_s >= wanted_s) return;
    usleep(50000);
  }
}

static int slowly(const char* name, int descriptor) {
  delay();
  return reinterpret_cast<int (*)(int)>(dlsym(RTLD_NEXT, name))(descriptor);
}

extern "C" int fsync(int descriptor) { return slowly("fsync", descriptor); }
extern "C" int fdatasync(int descriptor) { return slowly("fdatasync", descriptor); }
"""


class SlowDisk:
    """Start a process with `env`, and then change the delay at any time."""

    def __init__(self, folder: Path) -> None:
        library = folder / "slow_disk.so"
        compiler = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", str(library), "-ldl"]
        subprocess.run(compiler, input=SOURCE, text=True, check=True)
        self._delay_file = folder / "fsync_delay"
        self.env = {"LD_PRELOAD": str(library), "FSYNC_DELAY_FILE": str(self._delay_file)}
        self.set_delay(0)

    def set_delay(self, seconds: float) -> None:
        draft = self._delay_file.with_suffix(".new")
        draft.write_text(str(seconds))
        draft.replace(self._delay_file)
