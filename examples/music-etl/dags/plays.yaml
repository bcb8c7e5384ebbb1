x-file: &file s3://music/plays/{{ data_interval_start.strftime('%Y/%m/%d/%H') }}.jsonl
x-hour: &hour {start: "{{ data_interval_start }}", end: "{{ data_interval_end }}"}

dag: load_plays
schedule: "@hourly"
requires:
  - {dataset: dwh.catalog, match: latest}
tasks:
  # An hour whose file never comes is skipped.
  landed:
    wait_s3: {key: *file, conn: lake}
    poke_interval: 30s
    timeout: 45m
    soft_fail: true
  stage:
    after: landed
    sql_copy:
      from: {s3: *file, conn: lake}
      to:
        conn: dwh
        table: staged_plays
        before: |
          delete from staged_plays
          where played_at >= '{{ data_interval_start }}' and played_at < '{{ data_interval_end }}'
  checks:
    after: stage
    tasks:
      not_empty:
        sql_check:
          conn: dwh
          query: select count(*) from plays_between(:start, :end)
          parameters: *hour
          min: 1
      no_repeats:
        sql_check:
          conn: dwh
          query: select play_id from plays_between(:start, :end) group by 1 having count(*) > 1
          parameters: *hour
          no_rows: true
      known_songs:
        sql_check:
          conn: dwh
          query: select song_id from plays_between(:start, :end) except select song_id from songs
          parameters: *hour
          no_rows: true
  dimensions:
    after: checks
    tasks:
      users: {sql: {conn: dwh, file: sql/users.sql, parameters: *hour}}
      times: {sql: {conn: dwh, file: sql/times.sql, parameters: *hour}}
  songplays:
    after: dimensions
    sql: {conn: dwh, file: sql/songplays.sql, parameters: *hour}
    outlets: dwh.songplays
