dag: revenue_report
description: The daily revenue mail for finance
owner: finance
tags: [report]
triggered_by: dwh.orders & fx.rates
tasks:
  convert: { bash: "true" }
  send: { after: convert, bash: "true" }
---
dag: churn_model
owner: growth
tags: [ml]
triggered_by: dwh.customers & dwh.sessions
tasks:
  train: { bash: "true" }
---
dag: partner_export
owner: finance
tags: [report]
schedule: "0 6 * * *"
start_date: 2025-01-01
tasks:
  approval: { wait_file: "landing/approvals/{{ ds }}.ok", timeout: 6h }
  upload: { after: approval, bash: "true" }
