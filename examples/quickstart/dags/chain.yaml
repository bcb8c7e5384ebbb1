# A file in inbox/ starts count_words, whose result starts report.
# Edit this file while `pitot up` runs: new runs use the change, and a mistake leaves the last good version in force.

# A dataset is a name for data that arrives. This one is watched: each new or changed file is one event.
dataset: inbox
watch:
  file:
    path: inbox/*       # relative to this file
    quiet_for: 500ms    # a file that is still being written is not there yet
  poke_interval: 1s
---
# Each event starts one run. By default runs go one at a time, in the order of their events.
dag: count_words
triggered_by: inbox
tasks:
  count:
    # A template puts the file's name in as data, so no name can break the script.
    # The last line that a task prints is its output.
    bash: |
      echo counting the words in {{ event.extra.name }}
      wc -w < {{ event.extra.path }} | tr -d ' '
    retries: 2
    retry_delay: 5s
    # When the task succeeds, each outlet emits an event. That is how one DAG starts another.
    outlets:
      - dataset: word_counts
        extra: {file: "{{ event.extra.name }}", words: "{{ output }}"}
---
dag: report
triggered_by: word_counts
max_active_runs: 16     # so that the waits of several files overlap
tasks:
  # A sensor waits without a process or a worker slot, and carries on after a restart. `pitot waits` shows it.
  # There are also wait_s3, wait_sql, wait_file, wait_http and wait_task.
  pause:
    wait_time: {delta: 5s, from: task_start}
  announce:
    after: pause
    bash: echo "Words in {{ event.extra.file }}:" {{ event.extra.words }}
