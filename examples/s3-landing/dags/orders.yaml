# Each new or overwritten object is one event. The day in its key becomes the run's partition, and so its `ds`.
dataset: raw.orders
watch:
  s3: {key: "s3://landing/orders/dt=*/*.csv", match: glob, conn: lake}
  partition: 'dt=(\d{4}-\d\d-\d\d)'
  poke_interval: 1s     # short, for a local server; the default is 30s
---
dag: load_orders
triggered_by: raw.orders
max_active_runs: 16     # a day whose manifest is late does not hold up the others
tasks:
  # Both sensors are deferred: while they wait, they hold no worker slot.
  manifest:
    wait_s3: {key: "s3://landing/manifests/{{ ds }}/_SUCCESS", conn: lake}
    poke_interval: 1s
    timeout: 6h
  settle:
    wait_time: {delta: 1s, from: task_start}
  load:
    after: [manifest, settle]
    bash: echo loading {{ event.extra.size }} bytes from s3://{{ event.extra.bucket }}/{{ event.extra.key }}
    retries: 3
    retry_delay: 30s
    # The event takes the run's partition.
    outlets:
      - {dataset: dwh.orders, extra: {source: "{{ event.extra.key }}"}}
---
dag: report
triggered_by: dwh.orders
tasks:
  send:
    bash: echo the orders of {{ ds }} are in, from {{ event.extra.source }}
