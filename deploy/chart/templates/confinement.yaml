# A role cannot tell our objects from other people's. This keeps the controller off their Secrets, and off their pods
# and StatefulSets until the component statefulsets gives it the right to those.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: redisop-confinement
  labels: {{ include "redisop.labels" $ }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [UPDATE, DELETE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE, DELETE]}
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:redisop-controller'
  variables:
    # An eviction shows only the pod's name, and a new pod has no old object.
    - name: isOurs
      expression: >-
        request.operation == 'CREATE' ? request.name.matches('-(redis|sentinel|haproxy|gateway|shard)-') :
        'redisop.dev/kind' in oldObject.metadata.?labels.orValue({}) ||
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion.startsWith('redisop.dev/'))
  validations:
    - expression: request.kind.kind != 'Pod' || request.operation != 'CREATE' || request.dryRun
      message: the controller creates pods only as a dry run
      reason: Forbidden
    - expression: request.resource.resource != 'secrets' || request.operation != 'DELETE'
      message: the controller deletes no Secret
      reason: Forbidden
    - expression: variables.isOurs || request.resource.resource != 'secrets'
      message: this Secret is not redisop's own
      reason: Forbidden
    - expression: variables.isOurs || authorizer.group('redisop.dev').resource('statefulsets').check('operate').allowed()
      message: this is not redisop's own; switch on the component statefulsets of the installation
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: redisop-confinement
  labels: {{ include "redisop.labels" $ }}
spec:
  policyName: redisop-confinement
  validationActions: [Deny]
---
# Whoever may create a database in the operator's namespace could otherwise have its pods run as the controller,
# which reads every Secret.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: redisop-service-accounts
  labels: {{ include "redisop.labels" $ }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [redisop.dev], apiVersions: ["*"], resources: [redises, redisclusters, nfsservers], operations: [CREATE, UPDATE]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    - name: accounts
      expression: >-
        {
        'spec.serviceAccountName': object.?spec.?serviceAccountName,
        'spec.podTemplate.spec.serviceAccountName': object.?spec.?podTemplate.?spec.?serviceAccountName,
        'spec.podTemplate.spec.serviceAccount': object.?spec.?podTemplate.?spec.?serviceAccount,
        'spec.sentinel.podTemplate.spec.serviceAccountName': object.?spec.?sentinel.?podTemplate.?spec.?serviceAccountName,
        'spec.sentinel.podTemplate.spec.serviceAccount': object.?spec.?sentinel.?podTemplate.?spec.?serviceAccount,
        'spec.haproxy.podTemplate.spec.serviceAccountName': object.?spec.?haproxy.?podTemplate.?spec.?serviceAccountName,
        'spec.haproxy.podTemplate.spec.serviceAccount': object.?spec.?haproxy.?podTemplate.?spec.?serviceAccount,
        'spec.gateway.podTemplate.spec.serviceAccountName': object.?spec.?gateway.?podTemplate.?spec.?serviceAccountName,
        'spec.gateway.podTemplate.spec.serviceAccount': object.?spec.?gateway.?podTemplate.?spec.?serviceAccount
        }
    - name: refused
      expression: variables.accounts.filter(field, variables.accounts[field].orValue('') in ['redisop-controller', 'redisop-webhook'])
  validations:
    - expression: size(variables.refused) == 0
      messageExpression: >-
        variables.refused[0] + ": this is the operator's own service account; name another one, or leave it out"
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: redisop-service-accounts
  labels: {{ include "redisop.labels" $ }}
spec:
  policyName: redisop-service-accounts
  validationActions: [Deny]
