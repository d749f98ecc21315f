# Generated from chart/templates/nfs-volumes-warning.yaml by `make manifests`.
# The API server gives this warning by itself, so a deletion needs no webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: redisop-nfs-volumes
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [redisop.dev], apiVersions: ["*"], resources: [nfsservers], operations: [DELETE]}
  validations:
    - expression: "!has(oldObject.status) || !has(oldObject.status.volumes) || oldObject.status.volumes == 0"
      messageExpression: >-
        'provisioned volumes in use: ' + string(oldObject.status.volumes) +
        '. Their pods hang until a server of this name exports the same claims again'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: redisop-nfs-volumes
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
spec:
  policyName: redisop-nfs-volumes
  validationActions: [Warn]
