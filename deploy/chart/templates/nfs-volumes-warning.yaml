{{- if .Values.nfsVolumes }}
# The API server gives this warning by itself, so a deletion needs no webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: redisop-nfs-volumes
  labels: {{ include "redisop.labels" $ }}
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
  labels: {{ include "redisop.labels" $ }}
spec:
  policyName: redisop-nfs-volumes
  validationActions: [Warn]
{{- end }}
