apiVersion: v1
kind: Pod
metadata:
  name: placeholder-name
  labels: {team: data, origin: template}
spec:
  serviceAccountName: pitot-task
  restartPolicy: Never
  enableServiceLinks: true
  terminationGracePeriodSeconds: 20
  nodeSelector: {pool: ordinary}
  tolerations: [{key: spot, operator: Exists}]
  initContainers:
    - {name: fetch, image: fetch, env: [{name: BRANCH, value: main}]}
  containers:
    - name: base
      image: missing
      workingDir: /work
      env: [{name: LEVEL, value: info}]
      resources: {requests: {cpu: 500m}}
      volumeMounts: [{name: keys, mountPath: /keys}]
    - {name: proxy, image: proxy}
  volumes:
    - {name: keys, secret: {secretName: keys, defaultMode: 0400}}
