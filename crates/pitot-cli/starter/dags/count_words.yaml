# yaml-language-server: $schema=../pitot.schema.json

# A dataset is a name for data that arrives. This one is watched: each new or changed file is one event.
dataset: inbox
watch:
  file:
    path: ../inbox/*    # relative to this file
    quiet_for: 200ms    # a file that is still being written is not there yet
  poke_interval: 500ms
  existing: emit        # files that were there before the first start count too
---
# Each event starts one run.
dag: count_words
triggered_by: inbox
tasks:
  count:
    # The path goes in as data, so no file name can break the script. The last line printed is the task's output.
    bash: wc -w < {{ event.extra.path }} | tr -d ' '
    # When the task succeeds, each outlet emits an event. That is how one DAG starts another.
    outlets:
      - dataset: word_counts
        extra: {file: "{{ event.extra.name }}", words: "{{ output }}"}
