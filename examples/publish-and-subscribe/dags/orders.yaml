# Declared, so that `pitot check` knows that its events come from outside.
dataset: orders
---
dag: load_orders
triggered_by: orders
tasks:
  # A batch without rows fails its run.
  load:
    bash: test {{ event.extra.rows }} -gt 0 && echo loaded {{ event.extra.rows }} rows
