{{- if .Values.certManager }}
# Optional: lets cert-manager issue the webhook's certificate. Apply it beside the other manifests, at any time.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: redisop-self-signed
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: redisop-webhook
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "redisop.labels" $ }}
spec:
  secretName: redisop-webhook-tls
  commonName: redisop-webhook
  # The webhook may have written a key already. Before 1.18, cert-manager would by default refuse to replace it.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  dnsNames: ["redisop-webhook.{{ .Release.Namespace }}.svc"]
  # Any issuer that writes ca.crt works.
  issuerRef: {name: redisop-self-signed}
{{- end }}
