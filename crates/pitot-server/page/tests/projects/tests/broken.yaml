dag: typo
tasks:
  one: { bash: "true", retrys: 3 }
