apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - namespace.yaml
  - controller.yaml
  - webhook.yaml
  - on-call.yaml
  - confinement.yaml
components:
  # Remove the # before a component to switch it on.
  # Storage classes provision volumes from NFS servers:
  #- nfs-volumes
  # Patroni and CockroachDB StatefulSets opt in to safe restarts:
  #- statefulsets
images:
  # Where you pushed the image that the Dockerfile builds.
  - name: redisop
    newName: redisop
    newTag: 0.1.0
