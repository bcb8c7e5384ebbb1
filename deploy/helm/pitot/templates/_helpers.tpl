{{- define "pitot.image" -}}
{{ required "set `image` to the image that you have built from Pitot's Dockerfile" .Values.image }}
{{- end }}

{{- define "pitot.tasksNamespace" -}}
{{ .Values.tasks.namespace | default (printf "%s-tasks" .Release.Name) }}
{{- end }}

{{- define "pitot.labels" -}}
app.kubernetes.io/name: pitot
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pitot.imagePullSecrets" -}}
{{- $secrets := list }}
{{- range .Values.imagePullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end }}
{{- toJson $secrets }}
{{- end }}

{{/* The pod of a task: `tasks.podTemplate`, with the chart's defaults for what that leaves out. */}}
{{- define "pitot.podTemplate" -}}
{{- $pod := deepCopy .Values.tasks.podTemplate }}
{{- $spec := $pod.spec | default dict }}
{{- $containers := $spec.containers | default (list dict) }}
{{- $container := first $containers }}
{{- $ofContainer := dict
      "image" (include "pitot.image" .)
      "imagePullPolicy" .Values.imagePullPolicy
      "securityContext" .Values.securityContext }}
{{- $ofSpec := dict
      "serviceAccountName" (printf "%s-task" .Release.Name)
      "enableServiceLinks" false
      "imagePullSecrets" (include "pitot.imagePullSecrets" . | fromJsonArray)
      "securityContext" .Values.podSecurityContext }}
{{- range $key, $value := $ofContainer }}
  {{- if not (hasKey $container $key) }}{{ $_ := set $container $key $value }}{{ end }}
{{- end }}
{{- range $key, $value := $ofSpec }}
  {{- if not (hasKey $spec $key) }}{{ $_ := set $spec $key $value }}{{ end }}
{{- end }}
{{- set $pod "spec" (set $spec "containers" $containers) | toYaml }}
{{- end }}
