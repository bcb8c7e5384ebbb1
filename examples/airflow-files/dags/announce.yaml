dag: announce
triggered_by: totals
tasks:
  say:
    bash: cat ../total.txt
