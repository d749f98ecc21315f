apiVersion: nfs.rook.io/v1alpha1
kind: NFSServer
metadata: {name: files}
spec:
  replicas: 2
  exports:
    - name: pictures
      persistentVolumeClaim: {claimName: pictures}
      server: {accessMode: ReadOnly, squash: none}
      resources: {limits: {memory: 1Gi}}
