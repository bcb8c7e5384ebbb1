# Alert rules for Prometheus, for one installation of Pitot. Name this file under `rule_files`, and scrape /metrics of
# every process in a job named `pitot`. `promtool test rules alerts.test.yml` tests them.
#
# A process that is gone gives no metrics, and a comparison with a missing metric is never true. So each role has a rule
# that also holds when its metric is missing.
groups:
  - name: pitot
    rules:
      - alert: PitotProcessDown
        # The second part finds a process that is scraped in a job of another name.
        expr: up{job="pitot"} == 0 or (up == 0 and on (job, instance) last_over_time(pitot_healthy[1d]))
        for: 1m
        annotations:
          summary: This process does not answer.
      - alert: PitotUnhealthy
        expr: pitot_healthy == 0
        for: 1m
        annotations:
          summary: This process cannot do its work. Its /healthz says why.
      - alert: PitotNoScheduler
        expr: (sum(pitot_scheduler_leading) or vector(0)) < 1
        for: 30s
        annotations:
          summary: No scheduler leads, so nothing is scheduled.
      - alert: PitotNoWorker
        expr: absent(pitot_worker_slots)
        for: 1m
        annotations:
          summary: No worker is up, so no task runs.
      - alert: PitotNoTriggerer
        expr: (max(pitot_triggerers) or vector(0)) < 1
        for: 1m
        annotations:
          summary: No triggerer is up, so waits and watchers see nothing.
      - alert: PitotNoServer
        expr: absent(pitot_event_lag_seconds)
        for: 1m
        annotations:
          summary: No server is up that can read the store, so no event is taken in.
      - alert: PitotLeaseLost
        # Each worker and triggerer that answers has one series of the metric that is counted.
        expr: max(pitot_workers) < count(pitot_worker_slots) or max(pitot_triggerers) < count(pitot_triggerers)
        for: 2m
        annotations:
          summary: A worker or triggerer is up but holds no lease.
      - alert: PitotEventsUnread
        expr: max(pitot_event_lag_seconds) > 30
        annotations:
          summary: Events are stored but not turned into runs.
      - alert: PitotLeadKeepsChanging
        expr: sum(increase(pitot_scheduler_terms_total[15m])) > 3
        annotations:
          summary: The lead keeps changing, or commits keep failing.
      - alert: PitotTasksPileUp
        expr: max(delta(pitot_tasks{state="scheduled"}[15m])) > 0
        for: 30m
        annotations:
          summary: There are too few slots, or no worker serves a queue.
      - alert: PitotWatcherBroken
        expr: sum(pitot_watchers{state="broken"}) > 0
        for: 5m
        annotations:
          summary: Data may be landing unseen. `pitot datasets` says why.
      - alert: PitotDeployStuck
        expr: max by (project) (pitot_project_stuck) > 0
        for: 5m
        annotations:
          summary: A project's remote is down, or its latest commit is refused. `pitot projects` says why.
      - alert: PitotFilesBroken
        expr: max by (project) (pitot_project_broken_files) > 0
        for: 5m
        annotations:
          summary: Some files do not load. See `pitot dags problems`.
      - alert: PitotDeadLetters
        expr: sum(increase(pitot_dead_letters_total[15m])) > 0
        annotations:
          summary: Some input could not be used. See `pitot events dead-letters`.
