dataset: raw.sales
watch:
  file: { path: "inbox/*.csv", quiet_for: 10ms }
  partition: '(\d{4}-\d\d-\d\d)'
  poke_interval: 100ms
  existing: emit
---
dataset: sales
---
dataset: rates
freshness: 100ms
---
dataset: crm
watch:
  sql: { conn: absent, query: select 1 }
---
dag: load
triggered_by: raw.sales
tasks:
  copy: { bash: "echo the disk is full; exit 3", outlets: [sales] }
---
dag: report
triggered_by: sales & rates
tasks:
  send: { empty: true }
---
dag: producer
tasks:
  make: { empty: true, outlets: [made] }
---
dag: consumer
triggered_by: made
tasks:
  use: { empty: true }
---
dag: joiner
triggered_by: left & right
tasks:
  join: { empty: true }
