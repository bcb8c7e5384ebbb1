dag: batch
max_active_runs: unlimited
tasks:
  hold: { wait_file: never }
---
dag: compass
triggered_by: east & west
tasks:
  join: { empty: true }
