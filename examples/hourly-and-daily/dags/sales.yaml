dataset: inbox.rates
watch:
  file: ../inbox/rates-*.csv
  partition: rates-(\d{4}-\d\d-\d\d)
  poke_interval: 1s
  existing: emit
---
dataset: inbox.sales
watch:
  file: ../inbox/sales-*.csv
  partition: sales-(\d{4}-\d\d-\d\dT\d\d)
  poke_interval: 1s
  existing: emit
---
dag: load_rates
triggered_by: inbox.rates
tasks:
  load:
    python: {file: sales.py, function: load_rates, args: ["{{ event.extra.path }}", "{{ ds }}"]}
    outlets: fx.rates
---
dag: convert_sales
triggered_by: inbox.sales
requires:
  # The partition 2026-03-01T09 matches the partition 2026-03-01. Without rates, the run fails after two days.
  - {dataset: fx.rates, match: partition, cutoff: 2d}
tasks:
  convert:
    python: {file: sales.py, function: convert_sales, args: ["{{ event.extra.path }}", "{{ ds }}", "{{ partition }}"]}
