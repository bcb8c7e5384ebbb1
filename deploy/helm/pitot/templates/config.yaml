apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pitot.labels" . | nindent 4 }}
data:
  pitot.toml: {{ .Values.config | toJson }}
  pod.yaml: {{ include "pitot.podTemplate" . | toJson }}
