name: firmware
on: [push, pull_request]
permissions:
  contents: read
jobs:
  images:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        role: [tag, anchor, gateway]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install platformio==6.1.18
      - run: pio run --project-dir esp32 --environment ${{ matrix.role }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.role }}
          path: esp32/.pio/build/${{ matrix.role }}/*.bin
          include-hidden-files: true
