dataset: raw.orders
description: Order exports from the shop
watch:
  file: { path: "landing/orders/*.csv", quiet_for: 100ms }
  partition: '(\d{4}-\d\d-\d\d)'
  poke_interval: 500ms
  existing: emit
freshness: 26h
---
dataset: raw.customers
description: Changes in the CRM
watch:
  sql: { conn: crm, query: select max(updated_at) from customers }
---
dataset: fx.rates
description: Published by the treasury
freshness: 10s
---
dataset: raw.clicks
freshness: 1h
