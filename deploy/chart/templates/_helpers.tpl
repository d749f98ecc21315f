{{- define "redisop.labels" -}}
{app.kubernetes.io/name: redisop, app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}}
{{- end }}

{{- define "redisop.selector" -}}
{app.kubernetes.io/name: redisop, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* Those variables of a dict that have a value. */}}
{{- define "redisop.env" }}
{{- range $name, $value := . }}
{{- if $value }}
            - {name: {{ $name | quote }}, value: {{ $value | toString | toJson }}}
{{- end }}
{{- end }}
{{- end }}

{{/* What the two Deployments share. It ends within the container's env. */}}
{{- define "redisop.pod" -}}
{{- $values := .root.Values }}
{{- $own := get $values .part -}}
selector:
  matchLabels: {{ include "redisop.selector" .part }}
template:
  metadata:
    labels:
      {{- merge (include "redisop.selector" .part | fromYaml) ($own.podLabels | default dict) | toYaml | nindent 6 }}
    {{- with $own.podAnnotations }}
    annotations: {{ toJson . }}
    {{- end }}
  spec:
    serviceAccountName: redisop-{{ .part }}
    securityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    {{- $optional := pick $own "nodeSelector" "tolerations" "priorityClassName" "hostNetwork" }}
    {{- range $field, $value := merge $optional (pick $values "imagePullSecrets") }}
    {{- if $value }}
    {{- dict $field $value | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
    topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{ include "redisop.selector" .part }}
    containers:
      - name: {{ .part }}
        image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
        command: [/redisop-{{ .part }}]
        resources:
          {{- toYaml $own.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        env:
          {{- if not (get ($own.env | default dict) "SENTRY_DSN") }}
          - name: SENTRY_DSN
            valueFrom: {secretKeyRef: {name: redisop-sentry, key: dsn, optional: true}}
          {{- end }}
          {{- $shared := dict "REDISOP_NAMESPACES" (join "," $values.namespaces) "REDISOP_LOG_FORMAT" $values.logFormat }}
          {{- include "redisop.env" (merge $shared ($own.env | default dict)) | replace "\n  " "\n" }}
{{- end }}
