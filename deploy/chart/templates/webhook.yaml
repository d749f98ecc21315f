apiVersion: v1
kind: ServiceAccount
metadata:
  name: redisop-webhook
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: redisop-webhook
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [redisop-webhook-tls]
    verbs: [get, list, watch, update]
  # Kubernetes cannot limit a create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: redisop-webhook
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: redisop-webhook}
subjects:
  - {kind: ServiceAccount, name: redisop-webhook, namespace: {{ $.Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-webhook
  labels: {{ include "redisop.labels" $ }}
rules:
  # It fills in their caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [redisop]
    verbs: [get, list, watch, patch]
  - apiGroups: [redisop.dev]
    resources: [redisoppolicies]
    verbs: [list, watch]
  # Policies select them by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # A request to scale does not carry the spec.
  - apiGroups: [redisop.dev]
    resources: [redises, redisclusters]
    verbs: [get]
  # It applies the policy that protects our CRDs.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [redisop-crds]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: redisop-webhook
  labels: {{ include "redisop.labels" $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-webhook}
subjects:
  - {kind: ServiceAccount, name: redisop-webhook, namespace: {{ $.Release.Namespace | quote }}}
---
apiVersion: v1
kind: Service
metadata:
  name: redisop-webhook
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
spec:
  selector: {{ include "redisop.selector" "webhook" }}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: redisop-webhook
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "redisop.selector" "webhook" }}
{{- /* `helm upgrade --reuse-values` brings no default that an earlier chart lacked. */}}
{{- $port := int (.Values.webhook.port | default 10250) }}
{{- $metricsPort := int (.Values.webhook.metricsPort | default 8080) }}
{{- if and .Values.webhook.hostNetwork (eq $port 10250) }}
{{- fail "webhook.port: the kubelet listens on 10250; with hostNetwork, choose another port, such as 10260" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redisop-webhook
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    {{- if .Values.webhook.hostNetwork }}
    # A new pod cannot share its node's ports with an old one.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  {{- include "redisop.pod" (dict "root" . "part" "webhook") | nindent 2 }}
          args: [--port={{ $port }}, --metrics-port={{ $metricsPort }}]
          ports:
            - {name: https, containerPort: {{ $port }}}
            - {name: metrics, containerPort: {{ $metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: redisop
  labels: {{ include "redisop.labels" $ }}
webhooks:
  - name: mutate.redisop.dev
    clientConfig:
      service: {name: redisop-webhook, namespace: {{ $.Release.Namespace | quote }}, path: /mutate}
    rules:
      - apiGroups: [redisop.dev]
        apiVersions: [v1alpha1]
        resources: [redises, redisclusters, nfsservers, redisoppolicies]
        operations: [CREATE, UPDATE]
    # Deletions and edits of status, finalizers or other metadata never wait for the webhook.
    matchConditions:
      - name: spec-changes-or-refresh
        expression: >-
          oldObject == null || (!has(object.metadata.deletionTimestamp) && (object.?spec != oldObject.?spec ||
          object.metadata.?annotations[?'redisop.dev/refresh-defaults'] !=
          oldObject.metadata.?annotations[?'redisop.dev/refresh-defaults']))
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: redisop
  labels: {{ include "redisop.labels" $ }}
webhooks:
  - name: validate.redisop.dev
    clientConfig:
      service: {name: redisop-webhook, namespace: {{ $.Release.Namespace | quote }}, path: /validate}
    rules:
      - apiGroups: [redisop.dev]
        apiVersions: [v1alpha1]
        resources: [redises, redises/scale, redisclusters, redisclusters/scale, nfsservers, redisoppolicies]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: spec-changes-or-restart
        expression: >-
          oldObject == null || (!has(object.metadata.deletionTimestamp) && (object.?spec != oldObject.?spec ||
          (object.metadata.?annotations[?'redisop.dev/restart'].hasValue() &&
          object.metadata.?annotations[?'redisop.dev/restart'] != oldObject.metadata.?annotations[?'redisop.dev/restart'])))
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
  # Policies select by labels, and rules can ask for them. Such an edit must not depend on the webhook, though.
  - name: labels.redisop.dev
    clientConfig:
      service: {name: redisop-webhook, namespace: {{ $.Release.Namespace | quote }}, path: /validate}
    rules:
      - apiGroups: [redisop.dev]
        apiVersions: [v1alpha1]
        resources: [redises, redisclusters, nfsservers]
        operations: [UPDATE]
    matchConditions:
      - name: only-labels-change
        expression: >-
          !has(object.metadata.deletionTimestamp) && object.?spec == oldObject.?spec &&
          object.metadata.?labels != oldObject.metadata.?labels
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
