architecture: standalone
auth: {password: from the values}
image: {tag: 7.0.15-debian-12-r3}
master:
  extraFlags: [--maxmemory-policy, allkeys-lfu, "--hz 20"]
  persistence: {size: 1Gi}
