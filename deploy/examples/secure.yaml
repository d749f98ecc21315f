# Applications mount the Secret secure-connection, which has the address, the password and the CA.
apiVersion: redisop.dev/v1alpha1
kind: Redis
metadata:
  name: secure
spec:
  storage: {size: 1Gi}
  tls: {enabled: true}
  users:
    # Its password is generated into secure-user-reports.
    - {name: reports, rules: "~* +@read"}
  haproxy: {enabled: true, readPort: 6380}
  networkPolicy:
    enabled: true
    clients:
      - podSelector: {matchLabels: {app: shop}}
