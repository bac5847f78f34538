# A simulated ward with every role in its own container. `docker compose logs setup` shows the console's password.
name: mibes

x-mibes: &mibes
  build: .
  working_dir: /srv/kit
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    MIBES_SITE: /srv/kit
    PYTHONUNBUFFERED: "1"
  depends_on:
    setup: { condition: service_completed_successfully }

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 24

x-holder: &holder
  <<: *mibes
  working_dir: /
  command: [sleep, infinity]

x-node: &node
  <<: *mibes
  command: [mibes, node]
  healthcheck: { <<: *often, test: [CMD, pgrep, -f, flower-supernode] }

services:
  # Makes the secrets on the first start, and gives each volume only its own.
  setup:
    <<: *mibes
    working_dir: /srv/site
    restart: "no"
    depends_on: {}
    network_mode: none
    command: [sh, -c, "cp /srv/config/site.toml . && mibes init . && mibes provision . --out /srv/kits"]
    volumes:
      - ./deploy:/srv/config:ro
      - site:/srv/site
      - server:/srv/kits/server
      - bridge:/srv/kits/bridge
      - node-a:/srv/kits/node-Zone_A
      - node-b:/srv/kits/node-Zone_B
      - node-c:/srv/kits/node-Zone_C

  # These two only hold a network that others share. So those can restart without cutting each other off.
  station:
    <<: *holder
    ports: ["127.0.0.1:8080:8080"]
  server: *holder

  bridge:
    <<: *mibes
    network_mode: service:station
    command: [mibes, bridge]
    volumes: ["bridge:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, curl, -fsS, "http://127.0.0.1:8080/healthz"] }

  broker:
    <<: *mibes
    command: [/usr/sbin/mosquitto, -c, mosquitto.conf]
    volumes: ["bridge:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8883"] }

  # It listens only on its own loopback, which the proxy and the trainer share.
  superlink:
    <<: *mibes
    network_mode: service:server
    command: [mibes, server]
    volumes: ["server:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/18000"] }

  proxy:
    <<: *mibes
    network_mode: service:server
    command: [/usr/sbin/nginx, -p, ., -e, stderr, -c, nginx.conf]
    volumes: ["server:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/18443 4<>/dev/tcp/127.0.0.1/18000"] }
    depends_on:
      superlink: { condition: service_healthy }

  node-a: { <<: *node, volumes: ["node-a:/srv/kit"] }
  node-b: { <<: *node, volumes: ["node-b:/srv/kit"] }
  node-c: { <<: *node, volumes: ["node-c:/srv/kit"] }

  # Models for falls and the door, from simulated data.
  models:
    <<: *mibes
    restart: "no"
    network_mode: none
    command: [mibes, models, simulate, fall, door]
    volumes: ["server:/srv/kit"]

  # Example residents, and labelled walks for the zones to learn from.
  walks:
    <<: *mibes
    restart: "no"
    network_mode: service:station
    command: [mibes, residents, --history, --port, "udp://127.0.0.1:4210"]
    volumes: ["bridge:/srv/kit"]
    depends_on:
      bridge: { condition: service_healthy }

  ward:
    <<: *mibes
    network_mode: service:station
    command: [mibes, residents, --port, "udp://127.0.0.1:4210"]
    volumes: ["bridge:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, pgrep, -f, mibes residents] }
    depends_on:
      walks: { condition: service_completed_successfully }

  trainer:
    <<: *mibes
    restart: "no"
    network_mode: service:server
    command: [mibes, train, room, --site, /srv/kit, --rounds, "${MIBES_ROUNDS:-3}"]
    volumes: ["server:/srv/kit"]
    depends_on:
      superlink: { condition: service_healthy }
      walks: { condition: service_completed_successfully }

volumes:
  site:
  server:
  bridge:
  node-a:
  node-b:
  node-c:
