# Generated from chart/templates/webhook.yaml by `make manifests`.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: redisop-webhook
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: redisop, app.kubernetes.io/component: webhook}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: redisop-webhook
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: redisop-webhook
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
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
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: redisop-webhook}
subjects:
  - {kind: ServiceAccount, name: redisop-webhook, namespace: "redisop-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: redisop-webhook
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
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
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: redisop-webhook}
subjects:
  - {kind: ServiceAccount, name: redisop-webhook, namespace: "redisop-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: redisop-webhook
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
spec:
  selector: {app.kubernetes.io/name: redisop, app.kubernetes.io/component: webhook}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redisop-webhook
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: redisop, app.kubernetes.io/component: webhook}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: redisop
        istio.io/dataplane-mode: none
        sidecar.istio.io/inject: "false"
      annotations: {"linkerd.io/inject":"disabled"}
    spec:
      serviceAccountName: redisop-webhook
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: redisop, app.kubernetes.io/component: webhook}
      containers:
        - name: webhook
          image: "redisop:0.2.0"
          command: [/redisop-webhook]
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          env:
            - name: SENTRY_DSN
              valueFrom: {secretKeyRef: {name: redisop-sentry, key: dsn, optional: true}}
          args: [--port=10250, --metrics-port=8080]
          ports:
            - {name: https, containerPort: 10250}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: redisop
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
webhooks:
  - name: mutate.redisop.dev
    clientConfig:
      service: {name: redisop-webhook, namespace: "redisop-system", path: /mutate}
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
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
webhooks:
  - name: validate.redisop.dev
    clientConfig:
      service: {name: redisop-webhook, namespace: "redisop-system", path: /validate}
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
      service: {name: redisop-webhook, namespace: "redisop-system", path: /validate}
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
