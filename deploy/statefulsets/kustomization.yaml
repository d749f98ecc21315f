apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - role.yaml
patches:
  - target: {kind: Deployment, name: redisop-controller}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: REDISOP_STATEFULSETS, value: "true"}
