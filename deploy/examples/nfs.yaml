# The claim reports, for one network to write and another to read. The namespace must allow privileged pods.
apiVersion: redisop.dev/v1alpha1
kind: NFSServer
metadata:
  name: files
spec:
  exports:
    - name: reports
      persistentVolumeClaim: {claimName: reports}
      server:
        accessMode: None # for all other clients
        allowedClients:
          - {name: writers, clients: [10.1.0.0/16], accessMode: ReadWrite}
          - {name: readers, clients: [10.2.0.0/16, "*.office.example"], accessMode: ReadOnly, squash: all}
