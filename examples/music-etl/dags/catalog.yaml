dataset: lake.catalog
watch:
  s3: {key: "s3://music/catalog/songs.jsonl", conn: lake}
  existing: emit
---
dag: load_catalog
triggered_by: lake.catalog
tasks:
  schema: {sql: {conn: dwh, file: sql/schema.sql}}
  stage:
    after: schema
    sql_copy:
      from: {s3: "s3://music/catalog/songs.jsonl", conn: lake}
      to: {conn: dwh, table: staged_songs, before: delete from staged_songs}
  dimensions:
    after: stage
    sql: {conn: dwh, file: sql/catalog.sql}
    outlets: dwh.catalog
