apiVersion: v2
name: redisop
description: A Kubernetes operator for Redis, Valkey and NFS servers
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
