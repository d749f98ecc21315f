apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - namespace.yaml
  - controller.yaml
  - webhook.yaml
  - on-call.yaml
# Remove the next two #s to let storage classes provision volumes from NFS servers.
#components:
#  - nfs-volumes
images:
  # Where you pushed the image that the Dockerfile builds.
  - name: redisop
    newName: redisop
    newTag: 0.1.0
