{{- range $role := list "scheduler" "triggerer" "server" "executor" }}
{{- $own := get $.Values $role }}
{{- $isExecutor := eq $role "executor" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pitot.labels" $ | nindent 4 }}
spec:
  {{- if $isExecutor }}
  # Tasks run on while the executor is replaced, and the new one adopts their pods.
  replicas: 1
  strategy: {type: Recreate}
  {{- else }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "pitot.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "pitot.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      annotations:
        # A change of the settings replaces the pods.
        pitot/settings: {{ include (print $.Template.BasePath "/config.yaml") $ | sha256sum | quote }}
    spec:
      serviceAccountName: {{ $.Release.Name }}-{{ ternary "executor" "roles" $isExecutor }}
      # The variables of a Service named pitot would look like Pitot's own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ include "pitot.imagePullSecrets" $ }}
      securityContext: {{ toJson $.Values.podSecurityContext }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      containers:
        - name: {{ $role }}
          image: {{ include "pitot.image" $ | quote }}
          imagePullPolicy: {{ $.Values.imagePullPolicy }}
          args:
            {{- if $isExecutor }}
            - worker
            - --executor=kubernetes
            - --executor-name={{ $.Release.Name }}
            - --slots={{ $own.slots }}
            - --pod-namespace={{ include "pitot.tasksNamespace" $ }}
            - --pod-template=/etc/pitot/pod.yaml
            - --pod-server-url=http://{{ $.Release.Name }}-server.{{ $.Release.Namespace }}.svc:7480
            {{- else }}
            - {{ $role }}
            {{- end }}
          envFrom:
            - secretRef: {name: {{ $.Values.secret | quote }}}
          env:
            - {name: PITOT_CONFIG, value: /etc/pitot/pitot.toml}
            - {name: PITOT_STATE, value: /state}
            - {name: PITOT_LISTEN, value: "0.0.0.0:7480"}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7480}
          # /healthz also fails while PostgreSQL or NATS is away, which no restart would mend. So there is no liveness probe.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources: {{ toJson $own.resources }}
          securityContext: {{ toJson $.Values.securityContext }}
          volumeMounts:
            - {name: config, mountPath: /etc/pitot, readOnly: true}
            - {name: state, mountPath: /state}
            {{- range $.Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $.Release.Name }}-config}}
        - {name: state, emptyDir: {}}
        {{- range $.Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
