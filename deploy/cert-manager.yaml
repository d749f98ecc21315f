# Generated from chart/templates/cert-manager.yaml by `make manifests`.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: redisop-webhook
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
spec:
  secretName: redisop-webhook-tls
  commonName: redisop-webhook
  # The webhook may have written a key already. Before 1.18, cert-manager would by default refuse to replace it.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  dnsNames: ["redisop-webhook.redisop-system.svc"]
  # Any issuer that writes ca.crt works.
  issuerRef: {name: redisop-self-signed}
---
# Optional: lets cert-manager issue the webhook's certificate. Apply it beside the other manifests, at any time.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: redisop-self-signed
  namespace: "redisop-system"
  labels: {app.kubernetes.io/name: redisop, app.kubernetes.io/version: "0.2.0"}
spec:
  selfSigned: {}
