apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pitot.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "pitot.labels" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: 7480, targetPort: http}
