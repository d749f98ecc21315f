apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - namespace.yaml
  - controller.yaml
  - webhook.yaml
  - on-call.yaml
  - roles.yaml
  - confinement.yaml
components:
  # Remove the # before a component to switch it on.
  # Storage classes provision volumes from NFS servers:
  #- nfs-volumes
  # Patroni and CockroachDB StatefulSets opt in to safe restarts:
  #- statefulsets
  # A PodMonitor, alert rules and a dashboard, for the Prometheus operator and Grafana:
  #- monitoring
images:
  # Where you pushed the image.
  - name: redisop
    newName: redisop
    newTag: 0.2.0
