dag: load_orders
description: Loads a day of orders into the warehouse
owner: data-platform
tags: [warehouse]
triggered_by: raw.orders
max_active_runs: 20
params: { regions: [eu, us, apac] }
tasks:
  manifest: { wait_file: "landing/manifests/{{ partition }}", poke_interval: 500ms }
  stage:
    after: manifest
    tasks:
      fetch: { bash: "sh step.sh fetch {{ partition }} 1.2", retries: 2, retry_delay: 700ms }
      validate: { after: fetch, bash: "sh step.sh validate {{ partition }} 0.8" }
  load:
    after: stage
    expand: "{{ params.regions }}"
    pool: warehouse
    bash: sh step.sh load {{ partition }} 0.6
  publish: { after: load, bash: "sh step.sh publish {{ partition }} 0.5", outlets: [dwh.orders] }
---
dag: load_customers
owner: data-platform
tags: [warehouse]
triggered_by: raw.customers
tasks:
  merge: { bash: "true", outlets: [dwh.customers] }
---
dag: sessionize
owner: growth
triggered_by: raw.clicks
tasks:
  sessions: { bash: "true", outlets: [dwh.sessions] }
