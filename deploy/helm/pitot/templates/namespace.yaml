{{- if and .Values.tasks.createNamespace (ne (include "pitot.tasksNamespace" .) .Release.Namespace) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "pitot.tasksNamespace" . | quote }}
  labels:
    {{- include "pitot.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ .Values.tasks.podSecurity }}
{{- end }}
