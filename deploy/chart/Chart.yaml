apiVersion: v2
name: redisop
description: A Kubernetes operator for Redis, Valkey and NFS servers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
