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

  bridge:
    <<: *mibes
    command: [mibes, bridge]
    volumes: ["bridge:/srv/kit"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck: { <<: *often, test: [CMD, curl, -fsS, "http://127.0.0.1:8080/healthz"] }

  broker:
    <<: *mibes
    command: [/usr/sbin/mosquitto, -c, mosquitto.conf]
    volumes: ["bridge:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8883"] }

  # It listens only on its own loopback, which the proxy and the trainer share.
  superlink:
    <<: *mibes
    command: [mibes, server]
    volumes: ["server:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/18000"] }

  proxy:
    <<: *mibes
    network_mode: service:superlink
    command: [/usr/sbin/nginx, -p, ., -e, stderr, -c, nginx.conf]
    volumes: ["server:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/18443"] }
    depends_on:
      superlink: { condition: service_healthy }

  node-a: { <<: *node, volumes: ["node-a:/srv/kit"] }
  node-b: { <<: *node, volumes: ["node-b:/srv/kit"] }
  node-c: { <<: *node, volumes: ["node-c:/srv/kit"] }

  # Labelled walks for the zones to learn from.
  walks:
    <<: *mibes
    restart: "no"
    network_mode: service:bridge
    command: [mibes, residents, --history, --port, "udp://127.0.0.1:4210"]
    volumes: ["bridge:/srv/kit"]
    depends_on:
      bridge: { condition: service_healthy }

  ward:
    <<: *mibes
    network_mode: service:bridge
    command: [mibes, residents, --port, "udp://127.0.0.1:4210"]
    volumes: ["bridge:/srv/kit"]
    healthcheck: { <<: *often, test: [CMD, pgrep, -f, mibes residents] }
    depends_on:
      walks: { condition: service_completed_successfully }

  trainer:
    <<: *mibes
    restart: "no"
    network_mode: service:superlink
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
