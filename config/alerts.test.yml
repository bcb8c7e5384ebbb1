# Unit tests of alerts.yml, for `promtool test rules`. Each lists all the alerts that fire.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: nothing fires while the process is well, and each role is missed once it has gone
    interval: 1m
    input_series:
      - {series: 'up{job="pitot", instance="a"}', values: 1+0x39 0+0x10}
      - {series: 'up{job="other", instance="b"}', values: 0+0x50}
      - {series: 'pitot_healthy{job="pitot", instance="a"}', values: 1+0x39 stale}
      - {series: 'pitot_scheduler_leading{job="pitot", instance="a"}', values: 1+0x39 stale}
      - {series: 'pitot_scheduler_terms_total{job="pitot", instance="a"}', values: 1+0x39 stale}
      - {series: 'pitot_workers{job="pitot", instance="a"}', values: 1+0x39 stale}
      - {series: 'pitot_worker_slots{job="pitot", instance="a"}', values: 32+0x39 stale}
      - {series: 'pitot_triggerers{job="pitot", instance="a"}', values: 1+0x39 stale}
      - {series: 'pitot_event_lag_seconds{job="pitot", instance="a"}', values: 0+0x39 stale}
      - {series: 'pitot_tasks{job="pitot", instance="a", state="scheduled"}', values: 3+0x39 stale}
      - {series: 'pitot_watchers{job="pitot", instance="a", state="broken"}', values: 0+0x39 stale}
      - {series: 'pitot_dead_letters_total{job="pitot", instance="a"}', values: 2+0x39 stale}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples: []
      - expr: *firing
        eval_time: 42m
        exp_samples:
          - {labels: '{alertname="PitotProcessDown"}', value: 1}
          - {labels: '{alertname="PitotNoScheduler"}', value: 1}
          - {labels: '{alertname="PitotNoWorker"}', value: 1}
          - {labels: '{alertname="PitotNoTriggerer"}', value: 1}
          - {labels: '{alertname="PitotNoServer"}', value: 1}

  - name: each role is missed when there is nothing to scrape at all
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="PitotNoScheduler"}', value: 1}
          - {labels: '{alertname="PitotNoWorker"}', value: 1}
          - {labels: '{alertname="PitotNoTriggerer"}', value: 1}
          - {labels: '{alertname="PitotNoServer"}', value: 1}

  - name: the other rules fire on the troubles of a cluster, in a job of any name
    interval: 1m
    input_series:
      - {series: 'up{job="etl", instance="b"}', values: 1+0x9 0+0x30}
      - {series: 'pitot_healthy{job="etl", instance="b"}', values: 1+0x9 stale}
      - {series: 'pitot_healthy{job="etl", instance="a"}', values: 0+0x40}
      - {series: 'pitot_scheduler_leading{job="etl", instance="a"}', values: 1+0x40}
      - {series: 'pitot_scheduler_terms_total{job="etl", instance="a"}', values: 1+1x40}
      - {series: 'pitot_workers{job="etl", instance="a"}', values: 0+0x40}
      - {series: 'pitot_worker_slots{job="etl", instance="a"}', values: 32+0x40}
      - {series: 'pitot_triggerers{job="etl", instance="a"}', values: 1+0x40}
      - {series: 'pitot_event_lag_seconds{job="etl", instance="a"}', values: 31+0x40}
      - {series: 'pitot_tasks{job="etl", instance="a", state="scheduled"}', values: 0+5x40}
      - {series: 'pitot_watchers{job="etl", instance="a", state="broken"}', values: 1+0x40}
      - {series: 'pitot_dead_letters_total{job="etl", instance="a"}', values: 0+1x40}
      - {series: 'pitot_project_stuck{job="etl", instance="a", project="sales"}', values: 1+0x40}
      - {series: 'pitot_project_broken_files{job="etl", instance="a", project="sales"}', values: 2+0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="PitotProcessDown"}', value: 1}
          - {labels: '{alertname="PitotUnhealthy"}', value: 1}
          - {labels: '{alertname="PitotLeaseLost"}', value: 1}
          - {labels: '{alertname="PitotEventsUnread"}', value: 1}
          - {labels: '{alertname="PitotLeadKeepsChanging"}', value: 1}
          - {labels: '{alertname="PitotTasksPileUp"}', value: 1}
          - {labels: '{alertname="PitotWatcherBroken"}', value: 1}
          - {labels: '{alertname="PitotDeployStuck"}', value: 1}
          - {labels: '{alertname="PitotFilesBroken"}', value: 1}
          - {labels: '{alertname="PitotDeadLetters"}', value: 1}
