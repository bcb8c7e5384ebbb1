apiVersion: v2
name: pitot
description: Pitot's roles, with a pod for each task
type: application
version: 0.2.0
appVersion: "0.2.0"
