dag: inventory
tasks:
  count: { bash: "true", retrys: 3 }
