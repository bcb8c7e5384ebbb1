dag: greet
description: Says <b>hello</b>
params: { name: world, account: 9007199254740993, ratio: 1.0 }
tasks:
  say: { exec: [echo, "hello {{ params.name }}"] }
---
dag: grouped
schedule: "0 0 1 1 *"
tasks:
  start: { empty: true }
  stage:
    after: start
    tasks:
      fetch: { empty: true }
      inner:
        after: fetch
        tasks:
          clean: { empty: true }
  constructor: { after: stage, expand: [a, b], exec: [echo, "{{ item }}"] }
---
dag: flaky
tasks:
  fetch:
    {
      bash: "test -e flaky-tried && echo second || { touch flaky-tried; echo first; exit 1; }",
      retries: 1,
      retry_delay: 50ms,
    }
---
dag: failing
tasks:
  check: { bash: "test -e mended-{{ run_id }}" }
  publish: { after: check, empty: true }
---
dag: waiting
max_active_runs: unlimited
tasks:
  flag: { wait_file: "flags/{{ run_id }}", poke_interval: 100ms }
  work: { after: flag, bash: "true" }
---
dag: chatty
tasks:
  talk: { bash: "echo début; until test -e $PITOT_DAG_FOLDER/chatty-on; do sleep 0.05; done; echo fin; sleep 600" }
---
dag: verbose
tasks:
  flood: { bash: "seq -f 'line %g of a log that is megabytes long' 60000" }
---
dag: daily
schedule: "@daily"
start_date: 2024-01-01
end_date: 2024-12-31
tasks:
  hold: { wait_file: never }
---
dag: pausable
tasks:
  nothing: { empty: true }
