name: compose
on: [push, pull_request]
permissions:
  contents: read
jobs:
  federation:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      MIBES_ROUNDS: "4"
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --detach
      - run: test "$(docker wait "$(docker compose ps --all --quiet trainer)")" = 0
      - name: The bridge takes up the released model
        run: |
          sleep 10
          token=$(docker compose exec -T bridge cat secrets/metrics.token)
          curl -fsS -H "Authorization: Bearer $token" http://127.0.0.1:8080/metrics | grep 'mibes_room_model_in_use 1'
      - if: always()
        run: docker compose logs
