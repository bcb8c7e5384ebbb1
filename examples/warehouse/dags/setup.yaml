dag: setup
description: Makes the sample shop and the empty warehouse.
tasks:
  shop: {sql: {conn: shop, file: sql/shop.sql}}
  warehouse: {sql: {conn: dwh, file: sql/schema.sql}}
