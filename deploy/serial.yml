# A real gateway in place of the simulated ward. See docs/deployment.md.
services:
  bridge:
    command: [mibes, bridge, --serial, /dev/gateway]
    devices: ["${GATEWAY:-/dev/ttyUSB0}:/dev/gateway"]
    group_add: ["${GATEWAY_GROUP:-20}"]
  models: { profiles: [simulated] }
  walks: { profiles: [simulated] }
  ward: { profiles: [simulated] }
  trainer: { profiles: [simulated] }
