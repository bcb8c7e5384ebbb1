# Declaring a dataset tells `pitot check` that its events come from outside.
for_each: [orders, customers]
dataset: shop.${{ item }}
description: The shop has closed a day of ${{ item }}. The partition is that day.
---
for_each: [orders, customers]
dag: stage_${{ item }}
triggered_by: shop.${{ item }}
tasks:
  copy:
    sql_copy:
      from:
        conn: shop
        query: select * from ${{ item }} where day = '{{ ds }}'
      to:
        conn: dwh
        table: staged_${{ item }}
        before: delete from staged_${{ item }} where day = '{{ ds }}'
  filled:
    after: copy
    sql_check:
      conn: dwh
      query: select count(*) from staged_${{ item }} where day = '{{ ds }}'
      min: 1
    # An outlet takes the run's partition, so the day flows downstream.
    outlets: stage.${{ item }}
---
dag: lookups
triggered_by: stage.orders
tasks:
  channels:
    sql:
      conn: dwh
      query: insert or ignore into channels (name) select channel from staged_orders where day = '{{ ds }}'
    outlets: dwh.lookups
---
dag: star
# `&` joins events of the same partition only.
triggered_by: dwh.lookups & stage.customers
tasks:
  dim_customer: {sql: {conn: dwh, file: sql/dim_customer.sql}}
  fact_orders: {after: dim_customer, sql: {conn: dwh, file: sql/fact_orders.sql}}
  no_order_lost:
    after: fact_orders
    sql_check:
      conn: dwh
      query: |
        select id from staged_orders where day = '{{ ds }}'
        except select order_id from fact_orders where day = '{{ ds }}'
      no_rows: true
    outlets: dwh.fact_orders
---
dag: snapshot
triggered_by: dwh.fact_orders
tasks:
  daily_revenue: {sql: {conn: dwh, file: sql/daily_revenue.sql}}
