{{- if .Values.statefulSets }}
# The right that the policy redisop-confinement asks for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-statefulsets
  labels: {{ include "redisop.labels" $ }}
rules:
  - apiGroups: [redisop.dev]
    resources: [statefulsets]
    verbs: [operate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-statefulsets
  labels: {{ include "redisop.labels" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-statefulsets}
subjects:
  - {kind: ServiceAccount, name: redisop-controller, namespace: {{ $.Release.Namespace | quote }}}
---
# Bind this beside redisop-on-call. It shows every StatefulSet's spec, with any password that is written out there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-statefulsets-on-call
  labels: {{ include "redisop.labels" $ }}
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list]
{{- end }}
