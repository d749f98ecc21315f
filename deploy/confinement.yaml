# A role cannot tell our pods and StatefulSets from other people's. This keeps the controller off the others, until the
# component statefulsets gives it the right to them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: redisop-confinement
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [UPDATE, DELETE]}
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:redisop-system:redisop-controller'
  variables:
    # An eviction shows only the pod's name.
    - name: isOurs
      expression: >-
        request.operation == 'CREATE' ? request.name.matches('-(redis|sentinel|haproxy|shard)-') :
        'redisop.dev/kind' in oldObject.metadata.?labels.orValue({}) ||
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion.startsWith('redisop.dev/'))
  validations:
    - expression: variables.isOurs || authorizer.group('redisop.dev').resource('statefulsets').check('operate').allowed()
      message: this is not redisop's own; switch on the component statefulsets in deploy/kustomization.yaml
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: redisop-confinement
spec:
  policyName: redisop-confinement
  validationActions: [Deny]
