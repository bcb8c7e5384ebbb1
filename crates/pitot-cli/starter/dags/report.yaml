# yaml-language-server: $schema=../pitot.schema.json

dag: report
triggered_by: word_counts
max_active_runs: unlimited    # so that one unapproved file holds up no other
tasks:
  # A wait takes no process and no worker slot, and carries on after a restart.
  # There are also wait_s3, wait_sql, wait_http, wait_time and wait_task.
  approval:
    wait_file: ../approved/{{ event.extra.file }}
    poke_interval: 500ms
    timeout: 1d
  announce:
    after: approval
    bash: echo {{ event.extra.file }} has {{ event.extra.words }} words
