{{- $tasks := include "pitot.tasksNamespace" . }}
# Only the executor has any rights in Kubernetes, and only over the pods in the namespace of the tasks.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-executor
  namespace: {{ $tasks | quote }}
  labels: {{- include "pitot.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-executor
  namespace: {{ $tasks | quote }}
  labels: {{- include "pitot.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-executor
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-executor
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-executor
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pitot.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-roles
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pitot.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: {{ .Values.serviceAccount.mountToken }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-task
  namespace: {{ $tasks | quote }}
  labels: {{- include "pitot.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.tasks.serviceAccount.annotations }}
automountServiceAccountToken: false
