dag: nightly
schedule: "45 6 * * *"
timezone: Europe/Berlin
tasks:
  # Stands in for an export: it writes as many orders as the day of the month.
  export:
    cwd: ..    # the project's folder, in place of Pitot's work folder
    bash: mkdir -p out && seq -f 'order %g' {{ logical_date.day }} > out/orders-{{ ds }}.txt
  end: {after: export, empty: true}
---
dag: report
schedule: "55 6 * * *"
timezone: Europe/Berlin
tasks:
  exported:
    wait_task: {dag: nightly, task: end, execution_delta: 10m, failed_states: [failed, upstream_failed]}
    timeout: 2h
  count:
    after: exported
    cwd: ..
    bash: |
      orders=$(grep -c order out/orders-{{ ds }}.txt)
      echo "Orders on {{ ds }}: $orders" > out/report-{{ ds }}.txt
