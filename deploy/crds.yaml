# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: redises.redisop.dev
spec:
  group: redisop.dev
  names:
    categories:
    - redisop
    kind: Redis
    plural: redises
    singular: redis
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.master
      name: Master
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Available
      type: integer
    - jsonPath: .status.readySentinels
      name: Sentinels
      type: integer
    - jsonPath: .spec.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A replicated Redis or Valkey, watched by Sentinels, with an optional HAProxy or
          gateway in front.
        properties:
          spec:
            description: >-
              The desired state. An empty spec gives three data pods, three Sentinels and a
              generated password.
            properties:
              acceptDataLoss:
                description: |-
                  True allows actions that drop the last copy of data that is not saved to a PVC: a full restart, scaling to 0,
                  and replacing the only pod. It also allows a forced failover. Default: false.
                nullable: true
                type: boolean
              announce:
                description: "What the Sentinels give to clients: Address, or Hostname for names that are in the certificate. Default: Address."
                nullable: true
                type: string
              auth:
                description: >-
                  The password that clients log in with. By default it is generated into the
                  Secret NAME-auth, key password.
                nullable: true
                properties:
                  enabled:
                    description: "False lets clients in without a password. Default: true."
                    nullable: true
                    type: boolean
                  key:
                    description: "The key of the password in that Secret. Default: password."
                    nullable: true
                    type: string
                  rotationOverlap:
                    description: |-
                      How long the old password keeps working after its Secret gets a new one. It also applies to spec.users. Default:
                      10m.
                    nullable: true
                    x-kubernetes-int-or-string: true
                  secretName:
                    description: A Secret of your own, in the same namespace, that holds the password.
                    nullable: true
                    type: string
                type: object
              backup:
                description: Where backups are stored, and when they are taken.
                nullable: true
                properties:
                  endpoint:
                    description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                    nullable: true
                    type: string
                  keep:
                    description: "How many backups of this resource are kept. Older ones are deleted once a new one is complete. Default: 7."
                    format: int32
                    nullable: true
                    type: integer
                  region:
                    description: "The region of the bucket. Default: us-east-1."
                    nullable: true
                    type: string
                  schedule:
                    description: |-
                      When to take a backup: five fields as in cron, in UTC, such as "0 3 * * *", or an interval such as 6h. Default:
                      only on request.
                    nullable: true
                    type: string
                  secretName:
                    description: |-
                      A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                      Default: the identity of the pods' service account.
                    nullable: true
                    type: string
                  url:
                    description: >-
                      The bucket and an optional path, such as s3://backups/redis. Each backup is a
                      directory NAMESPACE/NAME/ID in it.
                    nullable: true
                    type: string
                type: object
              config:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Server settings by name. A value is a scalar, or a list for a repeated setting. Settings that the operator owns
                  are refused. A change is applied to the running servers, or by a rolling restart if that is not possible.
                nullable: true
                type: object
              externalAccess:
                description: >-
                  Services for clients outside Kubernetes, which cannot reach the pods'
                  addresses. It needs a password.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of each Service. In a value, {service} stands for its name.
                    nullable: true
                    type: object
                  externalTrafficPolicy:
                    description: "Cluster, or Local to send clients only to pods on the node that they reach. Default: Cluster."
                    nullable: true
                    type: string
                  firstNodePort:
                    description: "The node port of NAME-external. The other Services get the ports after it. Default: Kubernetes chooses each."
                    format: int32
                    nullable: true
                    type: integer
                  host:
                    description: |-
                      The name or address that clients are given. {service} stands for the name of each Service. Default: the load
                      balancer's, or that of the pod's node.
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of each Service, besides the operator's.
                    nullable: true
                    type: object
                  loadBalancerClass:
                    description: |-
                      The controller that provides the load balancers. It cannot be changed while the type is LoadBalancer. Default:
                      the cluster's.
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    description: "The networks that the load balancers let in, such as 10.0.0.0/8. Default: all."
                    items:
                      type: string
                    nullable: true
                    type: array
                  type:
                    description: "NodePort or LoadBalancer. Default: NodePort."
                    nullable: true
                    type: string
                type: object
              gateway:
                description: >-
                  A proxy that keeps its clients' connections through a failover, a restart, an
                  upgrade and a drain.
                nullable: true
                properties:
                  enabled:
                    description: "True runs the gateway behind the Service NAME-gateway, which the connection Secret then names. Default: false."
                    nullable: true
                    type: boolean
                  holdTimeout:
                    description: "How long a request may wait for a master before it gets an error. Default: 10s."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  maxConnections:
                    description: "The most client connections of each gateway pod. Each also counts towards the server's maxclients. Default: 20000."
                    format: int32
                    nullable: true
                    type: integer
                  pdb:
                    description: "The PodDisruptionBudget of the gateway pods. Default: one pod at a time."
                    nullable: true
                    properties:
                      enabled:
                        description: False removes the PodDisruptionBudget.
                        nullable: true
                        type: boolean
                      maxUnavailable:
                        description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      minAvailable:
                        description: |-
                          How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                          maxUnavailable, not both.
                        nullable: true
                        x-kubernetes-int-or-string: true
                    type: object
                  podTemplate:
                    description: >-
                      A pod template that is merged over the operator's. The container is named
                      gateway.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  replicas:
                    description: "The number of gateway pods. Default: 2."
                    format: int32
                    nullable: true
                    type: integer
                  resources:
                    description: Resources of the gateway container.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: The most that the container may use.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                        nullable: true
                        type: object
                    type: object
                  service:
                    description: The Service NAME-gateway.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations of the Service, such as a load balancer reads.
                        nullable: true
                        type: object
                      externalTrafficPolicy:
                        description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                        nullable: true
                        type: string
                      internalTrafficPolicy:
                        description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                        nullable: true
                        type: string
                      ipFamilies:
                        description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                        items:
                          type: string
                        nullable: true
                        type: array
                      ipFamilyPolicy:
                        description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                        nullable: true
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels of the Service, besides the operator's.
                        nullable: true
                        type: object
                      loadBalancerClass:
                        description: |-
                          The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                          the cluster's.
                        nullable: true
                        type: string
                      loadBalancerSourceRanges:
                        description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                        items:
                          type: string
                        nullable: true
                        type: array
                      nodePort:
                        description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                        format: int32
                        nullable: true
                        type: integer
                      type:
                        description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                        nullable: true
                        type: string
                    type: object
                type: object
              haproxy:
                description: >-
                  An HAProxy that always routes to the master, for clients that do not support
                  Sentinel.
                nullable: true
                properties:
                  checkInterval:
                    description: "How often each HAProxy pod confirms its master when nothing changes. Changes reach it at once. Default: 1s."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  enabled:
                    description: "True runs HAProxy behind the Service NAME-haproxy. Default: false."
                    nullable: true
                    type: boolean
                  image:
                    description: "A stock HAProxy image, 2.6 or later. Default: haproxy:3.2."
                    nullable: true
                    type: string
                  maxConnections:
                    description: "The most connections from each HAProxy pod to the master. Default: 1024."
                    format: int32
                    nullable: true
                    type: integer
                  pdb:
                    description: "The PodDisruptionBudget of the HAProxy pods. Default: one pod at a time."
                    nullable: true
                    properties:
                      enabled:
                        description: False removes the PodDisruptionBudget.
                        nullable: true
                        type: boolean
                      maxUnavailable:
                        description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      minAvailable:
                        description: |-
                          How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                          maxUnavailable, not both.
                        nullable: true
                        x-kubernetes-int-or-string: true
                    type: object
                  podTemplate:
                    description: >-
                      A pod template that is merged over the operator's. The container is named
                      haproxy.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  readPort:
                    description: |-
                      A port of the Service, such as 6380, that routes to the replicas, or to the master while none is in sync.
                      Default: none.
                    format: int32
                    nullable: true
                    type: integer
                  replicas:
                    description: "The number of HAProxy pods. Default: 2."
                    format: int32
                    nullable: true
                    type: integer
                  resources:
                    description: Resources of the haproxy container.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: The most that the container may use.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                        nullable: true
                        type: object
                    type: object
                  service:
                    description: >-
                      The Service NAME-haproxy. Unless it is a ClusterIP, it leaves out the port of
                      the statistics.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations of the Service, such as a load balancer reads.
                        nullable: true
                        type: object
                      externalTrafficPolicy:
                        description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                        nullable: true
                        type: string
                      internalTrafficPolicy:
                        description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                        nullable: true
                        type: string
                      ipFamilies:
                        description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                        items:
                          type: string
                        nullable: true
                        type: array
                      ipFamilyPolicy:
                        description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                        nullable: true
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels of the Service, besides the operator's.
                        nullable: true
                        type: object
                      loadBalancerClass:
                        description: |-
                          The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                          the cluster's.
                        nullable: true
                        type: string
                      loadBalancerSourceRanges:
                        description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                        items:
                          type: string
                        nullable: true
                        type: array
                      nodePort:
                        description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                        format: int32
                        nullable: true
                        type: integer
                      type:
                        description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                        nullable: true
                        type: string
                    type: object
                  timeouts:
                    description: >-
                      When HAProxy gives up on a connection. A timeout of 0 is replaced by its
                      default.
                    nullable: true
                    properties:
                      client:
                        description: "How long a client may be idle. Default: 30s, which closes no established connection."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      connect:
                        description: "How long connecting to the master may take. Default: 5s."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      server:
                        description: "How long the master may be silent. Default: 30s, which closes no established connection."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      tunnel:
                        description: |-
                          Replaces client and server on an established connection; 0 means never. Idle subscribers and long BLPOPs count
                          as idle. Default: the shorter of client and server where you or a policy set them, and otherwise never.
                        nullable: true
                        x-kubernetes-int-or-string: true
                    type: object
                type: object
              image:
                description: "A stock image of Redis 7.0 or later, or of Valkey. Default: redis:8.8."
                nullable: true
                type: string
              minReplicasToWrite:
                description: "The master refuses writes while fewer replicas than this keep up with it. It must be below replicas. Default: 0."
                format: int32
                nullable: true
                type: integer
              monitoring:
                description: What Prometheus needs to find the pods.
                nullable: true
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of the PodMonitor, by which a Prometheus selects it.
                    nullable: true
                    type: object
                  podMonitor:
                    description: "True makes a PodMonitor for the Prometheus operator. The agents serve their metrics either way. Default: false."
                    nullable: true
                    type: boolean
                type: object
              networkPolicy:
                description: A NetworkPolicy for the pods.
                nullable: true
                properties:
                  clients:
                    description: "Who may reach the servers, Sentinels and HAProxies, as in a NetworkPolicy's from. Default: the namespace's pods."
                    items:
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  enabled:
                    description: "True keeps out all but the instance's own pods, the operator, and those named here. Default: false."
                    nullable: true
                    type: boolean
                  monitors:
                    description: "Who may read metrics, reports and HAProxy's statistics, in the same form. Default: only the operator."
                    items:
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                type: object
              paused:
                description: |-
                  True stops rollouts and every change to the instance's objects. Failover, routing and the renewal of
                  certificates continue.
                nullable: true
                type: boolean
              pdb:
                description: "The PodDisruptionBudget of the data pods. Default: one pod at a time."
                nullable: true
                properties:
                  enabled:
                    description: False removes the PodDisruptionBudget.
                    nullable: true
                    type: boolean
                  maxUnavailable:
                    description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  minAvailable:
                    description: |-
                      How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                      maxUnavailable, not both.
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
              peerSite:
                description: >-
                  A Redis in another Kubernetes cluster, which is this one's standby or its
                  primary.
                nullable: true
                properties:
                  address:
                    description: >-
                      Where this site's pods reach the other site's Service NAME-site, as HOST:PORT.
                      A standby needs it.
                    nullable: true
                    type: string
                  secretName:
                    description: |-
                      A Secret that both sites have. Its key "key" holds at least 32 random characters. During a rotation, "otherKey"
                      holds a second one that is accepted too. Required.
                    nullable: true
                    type: string
                  service:
                    description: >-
                      The Service NAME-site, which the other site connects to. Its type is NodePort
                      by default.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations of the Service, such as a load balancer reads.
                        nullable: true
                        type: object
                      externalTrafficPolicy:
                        description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                        nullable: true
                        type: string
                      internalTrafficPolicy:
                        description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                        nullable: true
                        type: string
                      ipFamilies:
                        description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                        items:
                          type: string
                        nullable: true
                        type: array
                      ipFamilyPolicy:
                        description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                        nullable: true
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels of the Service, besides the operator's.
                        nullable: true
                        type: object
                      loadBalancerClass:
                        description: |-
                          The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                          the cluster's.
                        nullable: true
                        type: string
                      loadBalancerSourceRanges:
                        description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                        items:
                          type: string
                        nullable: true
                        type: array
                      nodePort:
                        description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                        format: int32
                        nullable: true
                        type: integer
                      type:
                        description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                        nullable: true
                        type: string
                    type: object
                  startsAs:
                    description: |-
                      This site's first role: Primary at one site, and Standby at the other. It stays as it is after a switchover, and
                      status.site.role has the present role. Required.
                    nullable: true
                    type: string
                type: object
              podTemplate:
                description: A pod template that is merged over the operator's. The container is named redis.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicaOf:
                description: >-
                  A running master elsewhere to migrate from. A new resource replicates from it
                  until the cutover.
                nullable: true
                properties:
                  cutOver:
                    description: "True makes the source refuse writes permanently, and this instance take its place. Default: false."
                    nullable: true
                    type: boolean
                  host:
                    description: >-
                      The name or address of the master, or with masterName that of its Sentinels.
                      Required.
                    nullable: true
                    type: string
                  key:
                    description: "The key of the password in that Secret. Default: password."
                    nullable: true
                    type: string
                  masterName:
                    description: The name under which those Sentinels know the master.
                    nullable: true
                    type: string
                  port:
                    description: "The port on that host. Default: 6379, or 26379 with masterName."
                    format: int32
                    nullable: true
                    type: integer
                  secretName:
                    description: "A Secret with the password of the source. Default: it has none."
                    nullable: true
                    type: string
                  sentinelKey:
                    description: The key of the Sentinels' password in that Secret, if their password differs.
                    nullable: true
                    type: string
                  tls:
                    description: "Whether the source speaks TLS, with a certificate from a CA of spec.tls. Default: as this instance."
                    nullable: true
                    type: boolean
                  username:
                    description: "The user to log in as, who needs PSYNC, INFO, CONFIG, CLIENT and SLAVEOF. Default: default."
                    nullable: true
                    type: string
                type: object
              replicas:
                description: "The number of data pods, the master included. 0 stops every pod and keeps the PVCs. Default: 3."
                format: int32
                nullable: true
                type: integer
              replicasService:
                description: The Service NAME-replicas.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of the Service, such as a load balancer reads.
                    nullable: true
                    type: object
                  externalTrafficPolicy:
                    description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                    nullable: true
                    type: string
                  internalTrafficPolicy:
                    description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                    nullable: true
                    type: string
                  ipFamilies:
                    description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                    items:
                      type: string
                    nullable: true
                    type: array
                  ipFamilyPolicy:
                    description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of the Service, besides the operator's.
                    nullable: true
                    type: object
                  loadBalancerClass:
                    description: |-
                      The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                      the cluster's.
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                    items:
                      type: string
                    nullable: true
                    type: array
                  nodePort:
                    description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                    format: int32
                    nullable: true
                    type: integer
                  type:
                    description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                    nullable: true
                    type: string
                type: object
              resources:
                description: >-
                  Resources of the redis container. A memory limit sets maxmemory to 75% of it,
                  unless config sets maxmemory.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: The most that the container may use.
                    nullable: true
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                    nullable: true
                    type: object
                type: object
              restartedAt:
                description: >-
                  Any text, such as a time. Each new value restarts every pod but the gateways
                  once, one at a time.
                nullable: true
                type: string
              restoreFrom:
                description: >-
                  A backup that a new resource starts from. It is restored once, and never over
                  existing data.
                nullable: true
                properties:
                  endpoint:
                    description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                    nullable: true
                    type: string
                  region:
                    description: "The region of the bucket. Default: us-east-1."
                    nullable: true
                    type: string
                  secretName:
                    description: |-
                      A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                      Default: the identity of the pods' service account.
                    nullable: true
                    type: string
                  upload:
                    description: >-
                      True, in place of a url, waits for a local backup from `kubectl redisop
                      restore`.
                    nullable: true
                    type: boolean
                  url:
                    description: >-
                      The directory of a backup, such as s3://backups/redis/shop/cache/ID, or its
                      parent for the latest backup.
                    nullable: true
                    type: string
                type: object
              sentinel:
                description: The Sentinels, which replace a master that stops responding.
                nullable: true
                properties:
                  auth:
                    description: Whether clients need the password for Sentinel too.
                    nullable: true
                    properties:
                      enabled:
                        description: "False lets clients discover the master, and no more, without a password. Default: true."
                        nullable: true
                        type: boolean
                    type: object
                  downAfter:
                    description: |-
                      How long the master may be unresponsive before it is replaced. Below 2s, a healthy new master can be replaced
                      too. Default: 2s.
                    nullable: true
                    x-kubernetes-int-or-string: true
                  failoverTimeout:
                    description: "How long a step of the Sentinels' failover may take. A failed one is repeated after twice this. Default: 3s."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  image:
                    description: "The image of the Sentinels. Default: that of the data pods."
                    nullable: true
                    type: string
                  masterName:
                    description: "The name under which clients ask for the master. It cannot be changed. Default: redismaster."
                    nullable: true
                    type: string
                  parallelSyncs:
                    description: "How many replicas the Sentinels point at a new master at a time. Default: 2."
                    format: int32
                    nullable: true
                    type: integer
                  pdb:
                    description: |-
                      The PodDisruptionBudget of the Sentinels. It is refused if it can leave fewer than a failover needs: the quorum,
                      and a majority. Default: one pod at a time, where that leaves enough.
                    nullable: true
                    properties:
                      enabled:
                        description: False removes the PodDisruptionBudget.
                        nullable: true
                        type: boolean
                      maxUnavailable:
                        description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      minAvailable:
                        description: |-
                          How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                          maxUnavailable, not both.
                        nullable: true
                        x-kubernetes-int-or-string: true
                    type: object
                  podTemplate:
                    description: >-
                      A pod template that is merged over the operator's. The container is named
                      sentinel.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  quorum:
                    description: "How many Sentinels must agree that the master is down, from 1 to their number. Default: a majority."
                    format: int32
                    nullable: true
                    type: integer
                  replicas:
                    description: "The number of Sentinels. Default: 3, or 0 for a lone data pod."
                    format: int32
                    nullable: true
                    type: integer
                  resources:
                    description: Resources of the sentinel container.
                    nullable: true
                    properties:
                      limits:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: The most that the container may use.
                        nullable: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                        nullable: true
                        type: object
                    type: object
                  service:
                    description: The Service NAME-sentinel.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations of the Service, such as a load balancer reads.
                        nullable: true
                        type: object
                      externalTrafficPolicy:
                        description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                        nullable: true
                        type: string
                      internalTrafficPolicy:
                        description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                        nullable: true
                        type: string
                      ipFamilies:
                        description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                        items:
                          type: string
                        nullable: true
                        type: array
                      ipFamilyPolicy:
                        description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                        nullable: true
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels of the Service, besides the operator's.
                        nullable: true
                        type: object
                      loadBalancerClass:
                        description: |-
                          The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                          the cluster's.
                        nullable: true
                        type: string
                      loadBalancerSourceRanges:
                        description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                        items:
                          type: string
                        nullable: true
                        type: array
                      nodePort:
                        description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                        format: int32
                        nullable: true
                        type: integer
                      type:
                        description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                        nullable: true
                        type: string
                    type: object
                type: object
              service:
                description: The Service NAME-master.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of the Service, such as a load balancer reads.
                    nullable: true
                    type: object
                  externalTrafficPolicy:
                    description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                    nullable: true
                    type: string
                  internalTrafficPolicy:
                    description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                    nullable: true
                    type: string
                  ipFamilies:
                    description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                    items:
                      type: string
                    nullable: true
                    type: array
                  ipFamilyPolicy:
                    description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of the Service, besides the operator's.
                    nullable: true
                    type: object
                  loadBalancerClass:
                    description: |-
                      The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                      the cluster's.
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                    items:
                      type: string
                    nullable: true
                    type: array
                  nodePort:
                    description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                    format: int32
                    nullable: true
                    type: integer
                  type:
                    description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                    nullable: true
                    type: string
                type: object
              storage:
                description: >-
                  A PersistentVolumeClaim for each data pod. Without a size there is no PVC and
                  no persistence.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of each PVC, such as a backup tool reads.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of each PVC, besides the operator's.
                    nullable: true
                    type: object
                  size:
                    description: |-
                      The size of each PVC, such as 10Gi. With it, the server keeps an append-only file that is synced each second,
                      and snapshots. It can be set for a running instance, and raised if the storage class allows that.
                    x-kubernetes-preserve-unknown-fields: true
                  storageClassName:
                    description: "The storage class of the PVCs. Default: the cluster's. It cannot be changed."
                    nullable: true
                    type: string
                type: object
              tls:
                description: TLS for clients and between the pods.
                nullable: true
                properties:
                  enabled:
                    description: |-
                      True makes the servers and Sentinels speak only TLS, on their usual ports. It can be switched on while
                      pods run, but not off. Default: true with a secretName, and else false.
                    nullable: true
                    type: boolean
                  extraNames:
                    description: >-
                      DNS names and IP addresses that the operator's certificate is for, besides the
                      Services.
                    items:
                      type: string
                    nullable: true
                    type: array
                  rotationOverlap:
                    description: "How long clients have to pick up a new CA before a certificate from it is served. Default: 10m."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  secretName:
                    description: |-
                      A Secret of your own with tls.crt, tls.key and ca.crt, such as cert-manager writes. Default: the operator keeps
                      a CA and a certificate in NAME-tls.
                    nullable: true
                    type: string
                type: object
              users:
                description: >-
                  ACL users in addition to the default user that auth configures. Each has its
                  own password.
                items:
                  description: An ACL user.
                  properties:
                    key:
                      description: "The key of the password in that Secret. Default: password."
                      nullable: true
                      type: string
                    name:
                      description: "The name that the user logs in with: lower-case letters, digits and '-'."
                      nullable: true
                      type: string
                    rules:
                      description: |-
                        What the user may do, as ACL rules for keys, channels and commands, such as "~shop:* &shop:* +@all -@dangerous
                        +info". Administration is never granted.
                      nullable: true
                      type: string
                    secretName:
                      description: "A Secret of your own that holds the user's password. Default: one is generated into NAME-user-USER."
                      nullable: true
                      type: string
                  type: object
                nullable: true
                type: array
            type: object
            x-kubernetes-validations:
            - fieldPath: .sentinel.quorum
              message: the quorum is out of range; use 1 to the number of Sentinels
              optionalOldSelf: true
              rule: "(!has(self.sentinel) || !has(self.sentinel.quorum) || [has(self.sentinel.replicas) ? self.sentinel.replicas : has(self.replicas) && self.replicas == 1 ? 0 : 3].all(n, self.sentinel.quorum >= 1 && self.sentinel.quorum <= n)) || (oldSelf.hasValue() && !(!has(oldSelf.value().sentinel) || !has(oldSelf.value().sentinel.quorum) || [has(oldSelf.value().sentinel.replicas) ? oldSelf.value().sentinel.replicas : has(oldSelf.value().replicas) && oldSelf.value().replicas == 1 ? 0 : 3].all(n, oldSelf.value().sentinel.quorum >= 1 && oldSelf.value().sentinel.quorum <= n)))"
            - fieldPath: .sentinel.pdb
              message: maxUnavailable and minAvailable are both set; keep one of them
              optionalOldSelf: true
              rule: >-
                (!has(self.sentinel) || !has(self.sentinel.pdb) ||
                !has(self.sentinel.pdb.maxUnavailable) || !has(self.sentinel.pdb.minAvailable)) || (oldSelf.hasValue() &&
                !(!has(oldSelf.value().sentinel) || !has(oldSelf.value().sentinel.pdb) ||
                !has(oldSelf.value().sentinel.pdb.maxUnavailable) ||
                !has(oldSelf.value().sentinel.pdb.minAvailable)))
            - fieldPath: .sentinel.pdb.maxUnavailable
              message: "this can leave fewer Sentinels than a failover needs: the quorum, and a majority; lower it"
              optionalOldSelf: true
              rule: "(!has(self.sentinel) || !has(self.sentinel.pdb) || !has(self.sentinel.pdb.maxUnavailable) || (has(self.sentinel.pdb.enabled) && !self.sentinel.pdb.enabled) || (type(self.sentinel.pdb.maxUnavailable) != int && !self.sentinel.pdb.maxUnavailable.matches('^[0-9]{1,3}%?\\\\z')) || [has(self.sentinel.replicas) ? self.sentinel.replicas : has(self.replicas) && self.replicas == 1 ? 0 : 3].all(n, n <= 0 || [has(self.sentinel.quorum) && self.sentinel.quorum > n / 2 && self.sentinel.quorum <= n ? self.sentinel.quorum : n / 2 + 1].all(needed, [type(self.sentinel.pdb.maxUnavailable) == int ? int(self.sentinel.pdb.maxUnavailable) : self.sentinel.pdb.maxUnavailable.endsWith('%') ? (n * int(self.sentinel.pdb.maxUnavailable.replace('%', '')) + 99) / 100 : int(self.sentinel.pdb.maxUnavailable)].all(pods, n - pods >= needed)))) || (oldSelf.hasValue() && !(!has(oldSelf.value().sentinel) || !has(oldSelf.value().sentinel.pdb) || !has(oldSelf.value().sentinel.pdb.maxUnavailable) || (has(oldSelf.value().sentinel.pdb.enabled) && !oldSelf.value().sentinel.pdb.enabled) || (type(oldSelf.value().sentinel.pdb.maxUnavailable) != int && !oldSelf.value().sentinel.pdb.maxUnavailable.matches('^[0-9]{1,3}%?\\\\z')) || [has(oldSelf.value().sentinel.replicas) ? oldSelf.value().sentinel.replicas : has(oldSelf.value().replicas) && oldSelf.value().replicas == 1 ? 0 : 3].all(n, n <= 0 || [has(oldSelf.value().sentinel.quorum) && oldSelf.value().sentinel.quorum > n / 2 && oldSelf.value().sentinel.quorum <= n ? oldSelf.value().sentinel.quorum : n / 2 + 1].all(needed, [type(oldSelf.value().sentinel.pdb.maxUnavailable) == int ? int(oldSelf.value().sentinel.pdb.maxUnavailable) : oldSelf.value().sentinel.pdb.maxUnavailable.endsWith('%') ? (n * int(oldSelf.value().sentinel.pdb.maxUnavailable.replace('%', '')) + 99) / 100 : int(oldSelf.value().sentinel.pdb.maxUnavailable)].all(pods, n - pods >= needed)))))"
            - fieldPath: .sentinel.pdb.minAvailable
              message: "this can leave fewer Sentinels than a failover needs: the quorum, and a majority; use that number, up to all of them"
              optionalOldSelf: true
              rule: "(!has(self.sentinel) || !has(self.sentinel.pdb) || !has(self.sentinel.pdb.minAvailable) || (has(self.sentinel.pdb.enabled) && !self.sentinel.pdb.enabled) || (type(self.sentinel.pdb.minAvailable) != int && !self.sentinel.pdb.minAvailable.matches('^[0-9]{1,3}%?\\\\z')) || [has(self.sentinel.replicas) ? self.sentinel.replicas : has(self.replicas) && self.replicas == 1 ? 0 : 3].all(n, n <= 0 || [has(self.sentinel.quorum) && self.sentinel.quorum > n / 2 && self.sentinel.quorum <= n ? self.sentinel.quorum : n / 2 + 1].all(needed, [type(self.sentinel.pdb.minAvailable) == int ? int(self.sentinel.pdb.minAvailable) : self.sentinel.pdb.minAvailable.endsWith('%') ? (n * int(self.sentinel.pdb.minAvailable.replace('%', '')) + 99) / 100 : int(self.sentinel.pdb.minAvailable)].all(pods, pods >= needed && pods <= n)))) || (oldSelf.hasValue() && !(!has(oldSelf.value().sentinel) || !has(oldSelf.value().sentinel.pdb) || !has(oldSelf.value().sentinel.pdb.minAvailable) || (has(oldSelf.value().sentinel.pdb.enabled) && !oldSelf.value().sentinel.pdb.enabled) || (type(oldSelf.value().sentinel.pdb.minAvailable) != int && !oldSelf.value().sentinel.pdb.minAvailable.matches('^[0-9]{1,3}%?\\\\z')) || [has(oldSelf.value().sentinel.replicas) ? oldSelf.value().sentinel.replicas : has(oldSelf.value().replicas) && oldSelf.value().replicas == 1 ? 0 : 3].all(n, n <= 0 || [has(oldSelf.value().sentinel.quorum) && oldSelf.value().sentinel.quorum > n / 2 && oldSelf.value().sentinel.quorum <= n ? oldSelf.value().sentinel.quorum : n / 2 + 1].all(needed, [type(oldSelf.value().sentinel.pdb.minAvailable) == int ? int(oldSelf.value().sentinel.pdb.minAvailable) : oldSelf.value().sentinel.pdb.minAvailable.endsWith('%') ? (n * int(oldSelf.value().sentinel.pdb.minAvailable.replace('%', '')) + 99) / 100 : int(oldSelf.value().sentinel.pdb.minAvailable)].all(pods, pods >= needed && pods <= n)))))"
          status:
            description: The observed state.
            nullable: true
            properties:
              accepted:
                description: The values from the last valid spec that later edits are checked against.
                nullable: true
                properties:
                  addingStorage:
                    description: Whether the spec has storage, and a data pod still runs without its PVC.
                    type: boolean
                  image:
                    description: The image of the data pods.
                    type: string
                  masterName:
                    description: The name under which clients ask the Sentinels for the master.
                    type: string
                  podsPerShard:
                    description: The pods that each shard of a cluster has while it runs.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  running:
                    default: false
                    description: Whether the spec asks for any pod.
                    type: boolean
                  startsAs:
                    description: The role in which this site began. Absent without another site.
                    enum:
                    - Primary
                    - Standby
                    - null
                    nullable: true
                    type: string
                  storageClassName:
                    description: The storage class of the PVCs.
                    nullable: true
                    type: string
                  storageSize:
                    description: The size that the PVCs have been given. Absent without storage.
                    nullable: true
                    type: string
                  tls:
                    description: Whether TLS is on.
                    type: boolean
                required:
                - image
                - masterName
                type: object
              arrival:
                description: >-
                  The progress of the restore (spec.restoreFrom) or the migration
                  (spec.replicaOf).
                nullable: true
                properties:
                  notes:
                    description: What was restored, or what happened to the source of the migration.
                    items:
                      type: string
                    type: array
                  phase:
                    description: >-
                      A restore is Fetching, Loading and then Restored. A migration is Following,
                      CuttingOver and then CutOver.
                    enum:
                    - Fetching
                    - Loading
                    - Restored
                    - Following
                    - CuttingOver
                    - CutOver
                    type: string
                required:
                - phase
                type: object
              backup:
                description: The state of the backups.
                nullable: true
                properties:
                  failure:
                    description: The latest attempt, if it failed.
                    nullable: true
                    properties:
                      message:
                        description: Why the backup failed.
                        type: string
                      time:
                        description: When the backup failed.
                        format: date-time
                        type: string
                    required:
                    - message
                    - time
                    type: object
                  last:
                    description: The latest complete backup.
                    nullable: true
                    properties:
                      bytes:
                        description: The total size of the backup's files.
                        format: int64
                        type: integer
                      time:
                        description: >-
                          When the backup began. It holds every write that had reached the replicas by
                          then.
                        format: date-time
                        type: string
                      url:
                        description: The directory of the backup, in the form that spec.restoreFrom.url takes.
                        type: string
                    required:
                    - bytes
                    - time
                    - url
                    type: object
                  lastScheduled:
                    description: When the schedule last started a backup.
                    format: date-time
                    nullable: true
                    type: string
                  schedule:
                    description: The schedule in effect.
                    nullable: true
                    type: string
                  scheduledSince:
                    description: When that schedule took effect.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              conditions:
                description: |-
                  Ready: everything is as specified. Available: there is a master, or every slot of a cluster is served.
                  RolloutPending: pods must be replaced, or a master must move. BackedUp, with spec.backup: no backup has failed
                  or was missed.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              epoch:
                description: A counter that rises with every change of master, at either site.
                format: int64
                nullable: true
                type: integer
              external:
                description: Where clients outside Kubernetes connect, with spec.externalAccess.
                nullable: true
                properties:
                  address:
                    description: The master, or any node of a cluster.
                    nullable: true
                    type: string
                  pods:
                    additionalProperties:
                      type: string
                    description: Each data pod that Sentinels or nodes send clients on to, by its name.
                    type: object
                  sentinel:
                    description: The Sentinels.
                    nullable: true
                    type: string
                type: object
              handover:
                description: The handover that a rollout has asked for, until the master has changed.
                nullable: true
                properties:
                  count:
                    description: How many times the master was asked.
                    format: int32
                    type: integer
                  epoch:
                    description: The epoch of the master that was asked to hand over.
                    format: int64
                    type: integer
                  failure:
                    description: Why the last attempt failed.
                    nullable: true
                    type: string
                  last:
                    description: When the master was last asked.
                    format: date-time
                    type: string
                required:
                - count
                - epoch
                - last
                type: object
              history:
                description: The last 50 changes of master, oldest first.
                items:
                  description: One change of master.
                  properties:
                    cause:
                      description: One word for programs, such as Failover or ServerExited.
                      type: string
                    divergedCopy:
                      description: The directory in the old master's pod that has a copy of its data from then.
                      nullable: true
                      type: string
                    epoch:
                      description: The epoch in which the new master began.
                      format: int64
                      type: integer
                    from:
                      description: The pod that was the master, unless no pod remembers it.
                      nullable: true
                      type: string
                    fromEpoch:
                      description: The last epoch of that pod.
                      format: int64
                      nullable: true
                      type: integer
                    pauseMilliseconds:
                      description: For about how long no master took writes, if a pod saw both ends of that time.
                      format: int64
                      nullable: true
                      type: integer
                    planned:
                      description: Whether the old master gave up its role in good order.
                      type: boolean
                    shard:
                      description: The shard, in a RedisCluster.
                      format: int32
                      nullable: true
                      type: integer
                    time:
                      description: When the new master was first seen.
                      format: date-time
                      type: string
                    to:
                      description: The pod that became the master.
                      type: string
                    writesMayBeLost:
                      description: Whether the old master may have acknowledged writes that the new one lacks.
                      type: boolean
                  required:
                  - cause
                  - epoch
                  - planned
                  - time
                  - to
                  - writesMayBeLost
                  type: object
                type: array
              ledVersion:
                description: |-
                  The newest server version that has been a master, such as Redis 8.8.0. An image that cannot read its data is
                  refused.
                nullable: true
                type: string
              master:
                description: The pod that accepts writes.
                nullable: true
                type: string
              moved:
                description: >-
                  The pod that was last moved off a retiring node, until it runs on a node that
                  is not retiring.
                nullable: true
                properties:
                  name:
                    description: The name of the pod.
                    type: string
                  nodes:
                    description: >-
                      A digest of the nodes that were not retiring. A failed move is tried again once
                      they change.
                    type: string
                  uid:
                    description: The UID that the pod had before the move.
                    type: string
                required:
                - name
                - nodes
                - uid
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              problems:
                description: What is wrong or what the controller is waiting for, most urgent first.
                items:
                  description: Something that is wrong, or that the controller is waiting for.
                  properties:
                    message:
                      description: What is wrong.
                      type: string
                    nextStep:
                      description: What happens next, or what to do.
                      type: string
                    reason:
                      description: One word for programs, such as PodUnreachable.
                      type: string
                  required:
                  - message
                  - nextStep
                  - reason
                  type: object
                type: array
              readyReplicas:
                description: The number of data pods that are ready.
                format: int32
                nullable: true
                type: integer
              readySentinels:
                description: The number of Sentinels that are ready.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The number of data pods that exist.
                format: int32
                nullable: true
                type: integer
              restartedAt:
                description: The last value of spec.restartedAt that has been acted on.
                nullable: true
                type: string
              selector:
                description: The label selector of the data pods.
                nullable: true
                type: string
              site:
                description: This site's part, with spec.peerSite.
                nullable: true
                properties:
                  address:
                    description: >-
                      The address of the Service NAME-site, for the other site's
                      spec.peerSite.address.
                    nullable: true
                    type: string
                  role:
                    description: Primary or Standby.
                    enum:
                    - Primary
                    - Standby
                    type: string
                  term:
                    description: A counter that rises whenever the sites change roles.
                    format: int64
                    type: integer
                required:
                - role
                - term
                type: object
              updatedAt:
                description: When this status last changed.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Redis
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: redisopoperations.redisop.dev
spec:
  group: redisop.dev
  names:
    categories:
    - redisop
    kind: RedisopOperation
    plural: redisopoperations
    shortNames:
    - rop
    singular: redisopoperation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.name
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A request to the controller, such as a failover or a restart. It is run once.
        properties:
          spec:
            description: What to do, and to which resource. Only cancel can be changed.
            properties:
              backup:
                description: Copies the data to where the target's spec.backup says.
                nullable: true
                type: object
              cancel:
                description: >-
                  True stops a backup, a restart before its next step, and a failover that has
                  not started. It cannot be undone.
                nullable: true
                type: boolean
              failover:
                description: Hands the master's role to a replica without losing an acknowledged write.
                nullable: true
                properties:
                  force:
                    description: |-
                      While no master accepts writes, true promotes the pod named in "to", even if another pod holds newer data. The
                      target needs spec.acceptDataLoss. Default: false.
                    nullable: true
                    type: boolean
                  shard:
                    description: >-
                      For a RedisCluster, the shard whose master hands over. It can be left out if
                      "to" names a pod.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  to:
                    description: "The pod that should become master. Default: the replica with the least lag."
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  toPeerSite:
                    description: >-
                      True hands over to the other site of a Redis with spec.peerSite, and makes this
                      site its standby.
                    nullable: true
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: a forced failover is your choice of a pod; name it in to
                  rule: "!has(self.force) || !self.force || has(self.to)"
              restart:
                description: >-
                  Replaces pods without losing an acknowledged write. They get the current
                  template.
                nullable: true
                properties:
                  component:
                    description: >-
                      Restart only the pods of this component. Gateway pods restart only if they are
                      named here or in pod.
                    enum:
                    - redis
                    - sentinel
                    - haproxy
                    - gateway
                    - null
                    nullable: true
                    type: string
                  mode:
                    description: |-
                      Rolling: replicas first, then one handover and the old master, then Sentinels and HAProxy. FullCluster: every
                      Sentinel and data pod stops before any starts. Default: Rolling.
                    enum:
                    - Rolling
                    - FullCluster
                    - null
                    nullable: true
                    type: string
                  pod:
                    description: Restart only this pod.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: a full restart takes every pod; remove pod and component, or use Rolling
                  rule: "!has(self.mode) || self.mode != 'FullCluster' || !(has(self.pod) || has(self.component))"
              startWithin:
                description: "A failover or a backup that has not started this long after its creation fails. Default: 5m."
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: this is not a duration; write it like 30s, 1m30s, or as a number of seconds
                  rule: "type(self) == int ? self > 0 : self.matches('^([0-9]+|([0-9]+([.][0-9]+)?(ms|s|m|h))+)$')"
              target:
                description: The resource to act on, in the same namespace.
                properties:
                  kind:
                    description: The kind of the resource.
                    enum:
                    - Redis
                    - RedisCluster
                    - NFSServer
                    - StatefulSet
                    type: string
                  name:
                    description: The name of the resource.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - target
            type: object
            x-kubernetes-validations:
            - message: >-
                an operation cannot be changed, apart from setting cancel to true; create
                another one
              rule: "(has(self.target) ? has(oldSelf.target) && self.target == oldSelf.target : !has(oldSelf.target)) && (has(self.failover) ? has(oldSelf.failover) && self.failover == oldSelf.failover : !has(oldSelf.failover)) && (has(self.restart) ? has(oldSelf.restart) && self.restart == oldSelf.restart : !has(oldSelf.restart)) && (has(self.backup) ? has(oldSelf.backup) && self.backup == oldSelf.backup : !has(oldSelf.backup)) && (has(self.startWithin) ? has(oldSelf.startWithin) && self.startWithin == oldSelf.startWithin : !has(oldSelf.startWithin)) && (!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.cancel) && self.cancel))"
            - message: "there is nothing to do; add failover: {}, restart: {} or backup: {}"
              rule: has(self.failover) || has(self.restart) || has(self.backup)
            - message: a backup is set beside a failover or a restart; create an operation for each
              rule: "!has(self.backup) || !(has(self.failover) || has(self.restart))"
            - message: only a Redis or a RedisCluster can be backed up; target one of those
              rule: "!has(self.backup) || self.target.kind in ['Redis', 'RedisCluster']"
            - message: failover and restart are both set; create an operation for each
              rule: "!has(self.failover) || !has(self.restart)"
            - message: a Redis has no shards; remove failover.shard, or target a RedisCluster
              rule: "!has(self.failover) || self.target.kind != 'Redis' || !has(self.failover.shard)"
            - message: >-
                a RedisCluster has a master in each shard; set failover.shard, or name a pod in
                failover.to
              rule: "!has(self.failover) || self.target.kind != 'RedisCluster' || has(self.failover.shard) || has(self.failover.to)"
            - message: an NFSServer has no master to fail over; restart it instead
              rule: "!has(self.failover) || self.target.kind != 'NFSServer'"
            - message: >-
                the leader of a StatefulSet can only hand over; remove failover.shard and
                failover.force
              rule: "!has(self.failover) || self.target.kind != 'StatefulSet' || !(has(self.failover.shard) || has(self.failover.force))"
            - message: >-
                only a Redis has another site, which chooses its own pod; remove failover.to,
                or failover.toPeerSite
              rule: "!has(self.failover) || !has(self.failover.toPeerSite) || (self.target.kind == 'Redis' && !has(self.failover.to))"
          status:
            description: The progress of the operation.
            nullable: true
            properties:
              backup:
                description: What a backup has uploaded, and where to.
                nullable: true
                properties:
                  parts:
                    description: One part for each shard of a RedisCluster, or a single part for a Redis.
                    items:
                      description: The progress of one file of a backup.
                      properties:
                        bytes:
                          description: How many bytes have been uploaded.
                          format: int64
                          type: integer
                        pod:
                          description: The pod that was asked last.
                          nullable: true
                          type: string
                        server:
                          description: The server that wrote the file.
                          nullable: true
                          type: string
                        sha256:
                          description: The checksum of the file, once the upload is complete.
                          nullable: true
                          type: string
                        shard:
                          description: The shard whose data this part holds.
                          format: int32
                          nullable: true
                          type: integer
                        since:
                          description: When the last pod was asked, or when the wait for a pod began.
                          format: date-time
                          type: string
                        slots:
                          description: The slots of that shard.
                          nullable: true
                          type: string
                        tries:
                          description: How many pods have been asked to upload this part.
                          format: int32
                          type: integer
                      required:
                      - bytes
                      - since
                      - tries
                      type: object
                    type: array
                  url:
                    description: >-
                      The directory of the backup. It holds a complete backup only once the operation
                      has succeeded.
                    type: string
                required:
                - parts
                - url
                type: object
              conditions:
                description: Ready is true once the operation has succeeded.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              current:
                description: The step of a restart that is under way.
                nullable: true
                properties:
                  attempts:
                    description: The times at which a handover was requested.
                    items:
                      description: MicroTime is version of Time with microsecond level precision.
                      format: date-time
                      type: string
                    type: array
                  description:
                    description: What is being done.
                    type: string
                  failure:
                    description: Why the last attempt failed.
                    nullable: true
                    type: string
                  since:
                    description: When the step began.
                    format: date-time
                    type: string
                  stage:
                    description: The kind of step.
                    enum:
                    - StopSentinels
                    - StopDataPods
                    - StartAll
                    - HandOver
                    - ReplacePods
                    - null
                    nullable: true
                    type: string
                required:
                - description
                - since
                type: object
              finishedAt:
                description: When the operation ended.
                format: date-time
                nullable: true
                type: string
              from:
                description: The pod that was the master when the operation started.
                nullable: true
                type: string
              fromEpoch:
                description: >-
                  The epoch of the master at the start. The handover is valid in that epoch only,
                  so it cannot happen twice.
                format: int64
                nullable: true
                type: integer
              message:
                description: The outcome, or what the operation is waiting for.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: Pending, Running, Succeeded, Failed or Cancelled.
                enum:
                - Pending
                - Running
                - Succeeded
                - Failed
                - Cancelled
                type: string
              podUids:
                description: >-
                  The UIDs of the pods that a restart replaces. It ends when none of them is
                  left, so none is replaced twice.
                items:
                  type: string
                type: array
              startedAt:
                description: When the operation started to run.
                format: date-time
                nullable: true
                type: string
              steps:
                description: The steps that were taken, in order.
                items:
                  description: One step of an operation, with its duration.
                  properties:
                    description:
                      description: What was done.
                      type: string
                    milliseconds:
                      description: How long it took.
                      format: double
                      type: number
                  required:
                  - description
                  - milliseconds
                  type: object
                type: array
              to:
                description: The pod that took over.
                nullable: true
                type: string
            required:
            - phase
            type: object
        required:
        - spec
        title: RedisopOperation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: nfsservers.redisop.dev
spec:
  group: redisop.dev
  names:
    categories:
    - redisop
    kind: NFSServer
    plural: nfsservers
    singular: nfsserver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An NFS server that exports PVCs.
        properties:
          spec:
            description: The desired state.
            properties:
              annotations:
                additionalProperties:
                  type: string
                description: Annotations for the server's pod.
                nullable: true
                type: object
              exports:
                description: The PersistentVolumeClaims to export. At least one.
                items:
                  description: One exported PVC, and who may access it.
                  properties:
                    name:
                      description: A name that no other export of this server has.
                      type: string
                    persistentVolumeClaim:
                      description: The PVC to export, which is served at /CLAIMNAME. Required.
                      nullable: true
                      properties:
                        claimName:
                          description: The name of a PVC in the same namespace.
                          nullable: true
                          type: string
                        readOnly:
                          description: Has no effect, as in Rook. Use accessMode.
                          nullable: true
                          type: boolean
                      type: object
                    server:
                      description: Which clients may access the export, and how.
                      nullable: true
                      properties:
                        accessMode:
                          description: "ReadWrite, ReadOnly or None, for clients that are in no group of allowedClients. Default: ReadWrite."
                          nullable: true
                          type: string
                        allowedClients:
                          description: >-
                            Groups of clients with their own accessMode and squash. To shut all other
                            clients out, set accessMode to None.
                          items:
                            description: A group of clients with its own access rules.
                            properties:
                              accessMode:
                                description: "ReadWrite, ReadOnly or None. Default: the export's."
                                nullable: true
                                type: string
                              clients:
                                description: >-
                                  Addresses, networks such as 10.0.0.0/8, host names, patterns such as
                                  *.example.com, @netgroups, or all.
                                items:
                                  type: string
                                nullable: true
                                type: array
                              name:
                                description: A name that no other group of this export has.
                                nullable: true
                                type: string
                              squash:
                                description: "none, rootid, root or all. Default: the export's."
                                nullable: true
                                type: string
                            type: object
                          nullable: true
                          type: array
                        squash:
                          description: "Which user and group IDs the server maps to the anonymous user: none, rootid, root or all. Default: root."
                          nullable: true
                          type: string
                      type: object
                  required:
                  - name
                  type: object
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              gracePeriod:
                description: |-
                  How long clients may reclaim their locks after a restart, from 12s to 270s. A client that is silent for two
                  thirds of this can lose its locks. Default: 12s.
                nullable: true
                x-kubernetes-int-or-string: true
              image:
                description: "An image with ganesha.nfsd and its VFS module. Default: redisop-nfs, from where the operator's image is."
                nullable: true
                type: string
              podTemplate:
                description: A pod template that is merged over the operator's. The container is named nfs.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              recoveryClaimName:
                description: |-
                  A PVC of your own for the server's recovery records. Default: NAME-recovery, which is created in the default
                  storage class.
                nullable: true
                type: string
              replicas:
                description: "1, or 0 to stop the server. Two servers would not share locks. Default: 1."
                format: int32
                nullable: true
                type: integer
              resources:
                description: Resources of the nfs container.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: The most that the container may use.
                    nullable: true
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                    nullable: true
                    type: object
                type: object
              serviceAccountName:
                description: >-
                  The service account of the server's pod, which gets no token. While it does not
                  exist, the default one is used.
                nullable: true
                type: string
            type: object
          status:
            description: The observed state.
            nullable: true
            properties:
              address:
                description: >-
                  The address of the Service. If the Service is deleted, it is recreated with the
                  same address.
                nullable: true
                type: string
              conditions:
                description: "Ready: every export answers, with the access that is specified."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              inGrace:
                description: >-
                  True during the grace period, in which the server waits for its earlier clients
                  and opens no file for others.
                nullable: true
                type: boolean
              message:
                description: The cause of the state.
                nullable: true
                type: string
              node:
                description: The node of the server's pod.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              problems:
                description: Why the server is not ready.
                items:
                  description: Something that is wrong, or that the controller is waiting for.
                  properties:
                    message:
                      description: What is wrong.
                      type: string
                    nextStep:
                      description: What happens next, or what to do.
                      type: string
                    reason:
                      description: One word for programs, such as PodUnreachable.
                      type: string
                  required:
                  - message
                  - nextStep
                  - reason
                  type: object
                type: array
              reason:
                description: One word for the cause of the state.
                nullable: true
                type: string
              served:
                description: The names of the exports that answer.
                items:
                  type: string
                type: array
              state:
                description: Initializing, Pending, Running or Error.
                nullable: true
                type: string
              volumes:
                description: How many provisioned volumes of this server are bound to a PVC.
                format: int32
                nullable: true
                type: integer
              warnings:
                description: Risks that do not keep the server from working now.
                items:
                  description: Something that is wrong, or that the controller is waiting for.
                  properties:
                    message:
                      description: What is wrong.
                      type: string
                    nextStep:
                      description: What happens next, or what to do.
                      type: string
                    reason:
                      description: One word for programs, such as PodUnreachable.
                      type: string
                  required:
                  - message
                  - nextStep
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: NfsServer
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: redisoppolicies.redisop.dev
spec:
  group: redisop.dev
  names:
    categories:
    - redisop
    kind: RedisopPolicy
    plural: redisoppolicies
    singular: redisoppolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.enforcement
      name: Enforcement
      type: string
    - jsonPath: .status.violatingResources
      name: Violating
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Defaults, limits and rules for redisop's resources, applied at admission. It
          never changes an existing resource.
        properties:
          spec:
            description: Defaults, limits and rules, and the resources that get them.
            properties:
              defaults:
                description: Values for the fields that a new resource leaves out.
                nullable: true
                properties:
                  nfsExport:
                    description: Part of an export of an NFSServer.
                    nullable: true
                    properties:
                      server:
                        description: Which clients may access the export, and how.
                        nullable: true
                        properties:
                          accessMode:
                            description: "ReadWrite, ReadOnly or None, for clients that are in no group of allowedClients. Default: ReadWrite."
                            nullable: true
                            type: string
                          allowedClients:
                            description: >-
                              Groups of clients with their own accessMode and squash. To shut all other
                              clients out, set accessMode to None.
                            items:
                              description: A group of clients with its own access rules.
                              properties:
                                accessMode:
                                  description: "ReadWrite, ReadOnly or None. Default: the export's."
                                  nullable: true
                                  type: string
                                clients:
                                  description: >-
                                    Addresses, networks such as 10.0.0.0/8, host names, patterns such as
                                    *.example.com, @netgroups, or all.
                                  items:
                                    type: string
                                  nullable: true
                                  type: array
                                name:
                                  description: A name that no other group of this export has.
                                  nullable: true
                                  type: string
                                squash:
                                  description: "none, rootid, root or all. Default: the export's."
                                  nullable: true
                                  type: string
                              type: object
                            nullable: true
                            type: array
                          squash:
                            description: "Which user and group IDs the server maps to the anonymous user: none, rootid, root or all. Default: root."
                            nullable: true
                            type: string
                        type: object
                    type: object
                  redis:
                    description: Part of the spec of a Redis. A list, a pdb and auth each count as one value.
                    nullable: true
                    properties:
                      acceptDataLoss:
                        description: |-
                          True allows actions that drop the last copy of data that is not saved to a PVC: a full restart, scaling to 0,
                          and replacing the only pod. It also allows a forced failover. Default: false.
                        nullable: true
                        type: boolean
                      announce:
                        description: "What the Sentinels give to clients: Address, or Hostname for names that are in the certificate. Default: Address."
                        nullable: true
                        type: string
                      auth:
                        description: >-
                          The password that clients log in with. By default it is generated into the
                          Secret NAME-auth, key password.
                        nullable: true
                        properties:
                          enabled:
                            description: "False lets clients in without a password. Default: true."
                            nullable: true
                            type: boolean
                          key:
                            description: "The key of the password in that Secret. Default: password."
                            nullable: true
                            type: string
                          rotationOverlap:
                            description: |-
                              How long the old password keeps working after its Secret gets a new one. It also applies to spec.users. Default:
                              10m.
                            nullable: true
                            x-kubernetes-int-or-string: true
                          secretName:
                            description: A Secret of your own, in the same namespace, that holds the password.
                            nullable: true
                            type: string
                        type: object
                      backup:
                        description: Where backups are stored, and when they are taken.
                        nullable: true
                        properties:
                          endpoint:
                            description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                            nullable: true
                            type: string
                          keep:
                            description: "How many backups of this resource are kept. Older ones are deleted once a new one is complete. Default: 7."
                            format: int32
                            nullable: true
                            type: integer
                          region:
                            description: "The region of the bucket. Default: us-east-1."
                            nullable: true
                            type: string
                          schedule:
                            description: |-
                              When to take a backup: five fields as in cron, in UTC, such as "0 3 * * *", or an interval such as 6h. Default:
                              only on request.
                            nullable: true
                            type: string
                          secretName:
                            description: |-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                              Default: the identity of the pods' service account.
                            nullable: true
                            type: string
                          url:
                            description: >-
                              The bucket and an optional path, such as s3://backups/redis. Each backup is a
                              directory NAMESPACE/NAME/ID in it.
                            nullable: true
                            type: string
                        type: object
                      config:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: |-
                          Server settings by name. A value is a scalar, or a list for a repeated setting. Settings that the operator owns
                          are refused. A change is applied to the running servers, or by a rolling restart if that is not possible.
                        nullable: true
                        type: object
                      externalAccess:
                        description: >-
                          Services for clients outside Kubernetes, which cannot reach the pods'
                          addresses. It needs a password.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of each Service. In a value, {service} stands for its name.
                            nullable: true
                            type: object
                          externalTrafficPolicy:
                            description: "Cluster, or Local to send clients only to pods on the node that they reach. Default: Cluster."
                            nullable: true
                            type: string
                          firstNodePort:
                            description: "The node port of NAME-external. The other Services get the ports after it. Default: Kubernetes chooses each."
                            format: int32
                            nullable: true
                            type: integer
                          host:
                            description: |-
                              The name or address that clients are given. {service} stands for the name of each Service. Default: the load
                              balancer's, or that of the pod's node.
                            nullable: true
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of each Service, besides the operator's.
                            nullable: true
                            type: object
                          loadBalancerClass:
                            description: |-
                              The controller that provides the load balancers. It cannot be changed while the type is LoadBalancer. Default:
                              the cluster's.
                            nullable: true
                            type: string
                          loadBalancerSourceRanges:
                            description: "The networks that the load balancers let in, such as 10.0.0.0/8. Default: all."
                            items:
                              type: string
                            nullable: true
                            type: array
                          type:
                            description: "NodePort or LoadBalancer. Default: NodePort."
                            nullable: true
                            type: string
                        type: object
                      gateway:
                        description: >-
                          A proxy that keeps its clients' connections through a failover, a restart, an
                          upgrade and a drain.
                        nullable: true
                        properties:
                          enabled:
                            description: "True runs the gateway behind the Service NAME-gateway, which the connection Secret then names. Default: false."
                            nullable: true
                            type: boolean
                          holdTimeout:
                            description: "How long a request may wait for a master before it gets an error. Default: 10s."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          maxConnections:
                            description: "The most client connections of each gateway pod. Each also counts towards the server's maxclients. Default: 20000."
                            format: int32
                            nullable: true
                            type: integer
                          pdb:
                            description: "The PodDisruptionBudget of the gateway pods. Default: one pod at a time."
                            nullable: true
                            properties:
                              enabled:
                                description: False removes the PodDisruptionBudget.
                                nullable: true
                                type: boolean
                              maxUnavailable:
                                description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                                nullable: true
                                x-kubernetes-int-or-string: true
                              minAvailable:
                                description: |-
                                  How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                                  maxUnavailable, not both.
                                nullable: true
                                x-kubernetes-int-or-string: true
                            type: object
                          podTemplate:
                            description: >-
                              A pod template that is merged over the operator's. The container is named
                              gateway.
                            nullable: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          replicas:
                            description: "The number of gateway pods. Default: 2."
                            format: int32
                            nullable: true
                            type: integer
                          resources:
                            description: Resources of the gateway container.
                            nullable: true
                            properties:
                              limits:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                description: The most that the container may use.
                                nullable: true
                                type: object
                              requests:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                                nullable: true
                                type: object
                            type: object
                          service:
                            description: The Service NAME-gateway.
                            nullable: true
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations of the Service, such as a load balancer reads.
                                nullable: true
                                type: object
                              externalTrafficPolicy:
                                description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                                nullable: true
                                type: string
                              internalTrafficPolicy:
                                description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                                nullable: true
                                type: string
                              ipFamilies:
                                description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              ipFamilyPolicy:
                                description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                                nullable: true
                                type: string
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels of the Service, besides the operator's.
                                nullable: true
                                type: object
                              loadBalancerClass:
                                description: |-
                                  The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                                  the cluster's.
                                nullable: true
                                type: string
                              loadBalancerSourceRanges:
                                description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              nodePort:
                                description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                                format: int32
                                nullable: true
                                type: integer
                              type:
                                description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                                nullable: true
                                type: string
                            type: object
                        type: object
                      haproxy:
                        description: >-
                          An HAProxy that always routes to the master, for clients that do not support
                          Sentinel.
                        nullable: true
                        properties:
                          checkInterval:
                            description: "How often each HAProxy pod confirms its master when nothing changes. Changes reach it at once. Default: 1s."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          enabled:
                            description: "True runs HAProxy behind the Service NAME-haproxy. Default: false."
                            nullable: true
                            type: boolean
                          image:
                            description: "A stock HAProxy image, 2.6 or later. Default: haproxy:3.2."
                            nullable: true
                            type: string
                          maxConnections:
                            description: "The most connections from each HAProxy pod to the master. Default: 1024."
                            format: int32
                            nullable: true
                            type: integer
                          pdb:
                            description: "The PodDisruptionBudget of the HAProxy pods. Default: one pod at a time."
                            nullable: true
                            properties:
                              enabled:
                                description: False removes the PodDisruptionBudget.
                                nullable: true
                                type: boolean
                              maxUnavailable:
                                description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                                nullable: true
                                x-kubernetes-int-or-string: true
                              minAvailable:
                                description: |-
                                  How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                                  maxUnavailable, not both.
                                nullable: true
                                x-kubernetes-int-or-string: true
                            type: object
                          podTemplate:
                            description: >-
                              A pod template that is merged over the operator's. The container is named
                              haproxy.
                            nullable: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          readPort:
                            description: |-
                              A port of the Service, such as 6380, that routes to the replicas, or to the master while none is in sync.
                              Default: none.
                            format: int32
                            nullable: true
                            type: integer
                          replicas:
                            description: "The number of HAProxy pods. Default: 2."
                            format: int32
                            nullable: true
                            type: integer
                          resources:
                            description: Resources of the haproxy container.
                            nullable: true
                            properties:
                              limits:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                description: The most that the container may use.
                                nullable: true
                                type: object
                              requests:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                                nullable: true
                                type: object
                            type: object
                          service:
                            description: >-
                              The Service NAME-haproxy. Unless it is a ClusterIP, it leaves out the port of
                              the statistics.
                            nullable: true
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations of the Service, such as a load balancer reads.
                                nullable: true
                                type: object
                              externalTrafficPolicy:
                                description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                                nullable: true
                                type: string
                              internalTrafficPolicy:
                                description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                                nullable: true
                                type: string
                              ipFamilies:
                                description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              ipFamilyPolicy:
                                description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                                nullable: true
                                type: string
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels of the Service, besides the operator's.
                                nullable: true
                                type: object
                              loadBalancerClass:
                                description: |-
                                  The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                                  the cluster's.
                                nullable: true
                                type: string
                              loadBalancerSourceRanges:
                                description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              nodePort:
                                description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                                format: int32
                                nullable: true
                                type: integer
                              type:
                                description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                                nullable: true
                                type: string
                            type: object
                          timeouts:
                            description: >-
                              When HAProxy gives up on a connection. A timeout of 0 is replaced by its
                              default.
                            nullable: true
                            properties:
                              client:
                                description: "How long a client may be idle. Default: 30s, which closes no established connection."
                                nullable: true
                                x-kubernetes-int-or-string: true
                              connect:
                                description: "How long connecting to the master may take. Default: 5s."
                                nullable: true
                                x-kubernetes-int-or-string: true
                              server:
                                description: "How long the master may be silent. Default: 30s, which closes no established connection."
                                nullable: true
                                x-kubernetes-int-or-string: true
                              tunnel:
                                description: |-
                                  Replaces client and server on an established connection; 0 means never. Idle subscribers and long BLPOPs count
                                  as idle. Default: the shorter of client and server where you or a policy set them, and otherwise never.
                                nullable: true
                                x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      image:
                        description: "A stock image of Redis 7.0 or later, or of Valkey. Default: redis:8.8."
                        nullable: true
                        type: string
                      minReplicasToWrite:
                        description: "The master refuses writes while fewer replicas than this keep up with it. It must be below replicas. Default: 0."
                        format: int32
                        nullable: true
                        type: integer
                      monitoring:
                        description: What Prometheus needs to find the pods.
                        nullable: true
                        properties:
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of the PodMonitor, by which a Prometheus selects it.
                            nullable: true
                            type: object
                          podMonitor:
                            description: "True makes a PodMonitor for the Prometheus operator. The agents serve their metrics either way. Default: false."
                            nullable: true
                            type: boolean
                        type: object
                      networkPolicy:
                        description: A NetworkPolicy for the pods.
                        nullable: true
                        properties:
                          clients:
                            description: "Who may reach the servers, Sentinels and HAProxies, as in a NetworkPolicy's from. Default: the namespace's pods."
                            items:
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            type: array
                          enabled:
                            description: "True keeps out all but the instance's own pods, the operator, and those named here. Default: false."
                            nullable: true
                            type: boolean
                          monitors:
                            description: "Who may read metrics, reports and HAProxy's statistics, in the same form. Default: only the operator."
                            items:
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            type: array
                        type: object
                      paused:
                        description: |-
                          True stops rollouts and every change to the instance's objects. Failover, routing and the renewal of
                          certificates continue.
                        nullable: true
                        type: boolean
                      pdb:
                        description: "The PodDisruptionBudget of the data pods. Default: one pod at a time."
                        nullable: true
                        properties:
                          enabled:
                            description: False removes the PodDisruptionBudget.
                            nullable: true
                            type: boolean
                          maxUnavailable:
                            description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            description: |-
                              How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                              maxUnavailable, not both.
                            nullable: true
                            x-kubernetes-int-or-string: true
                        type: object
                      peerSite:
                        description: >-
                          A Redis in another Kubernetes cluster, which is this one's standby or its
                          primary.
                        nullable: true
                        properties:
                          address:
                            description: >-
                              Where this site's pods reach the other site's Service NAME-site, as HOST:PORT.
                              A standby needs it.
                            nullable: true
                            type: string
                          secretName:
                            description: |-
                              A Secret that both sites have. Its key "key" holds at least 32 random characters. During a rotation, "otherKey"
                              holds a second one that is accepted too. Required.
                            nullable: true
                            type: string
                          service:
                            description: >-
                              The Service NAME-site, which the other site connects to. Its type is NodePort
                              by default.
                            nullable: true
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations of the Service, such as a load balancer reads.
                                nullable: true
                                type: object
                              externalTrafficPolicy:
                                description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                                nullable: true
                                type: string
                              internalTrafficPolicy:
                                description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                                nullable: true
                                type: string
                              ipFamilies:
                                description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              ipFamilyPolicy:
                                description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                                nullable: true
                                type: string
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels of the Service, besides the operator's.
                                nullable: true
                                type: object
                              loadBalancerClass:
                                description: |-
                                  The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                                  the cluster's.
                                nullable: true
                                type: string
                              loadBalancerSourceRanges:
                                description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              nodePort:
                                description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                                format: int32
                                nullable: true
                                type: integer
                              type:
                                description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                                nullable: true
                                type: string
                            type: object
                          startsAs:
                            description: |-
                              This site's first role: Primary at one site, and Standby at the other. It stays as it is after a switchover, and
                              status.site.role has the present role. Required.
                            nullable: true
                            type: string
                        type: object
                      podTemplate:
                        description: A pod template that is merged over the operator's. The container is named redis.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      replicaOf:
                        description: >-
                          A running master elsewhere to migrate from. A new resource replicates from it
                          until the cutover.
                        nullable: true
                        properties:
                          cutOver:
                            description: "True makes the source refuse writes permanently, and this instance take its place. Default: false."
                            nullable: true
                            type: boolean
                          host:
                            description: >-
                              The name or address of the master, or with masterName that of its Sentinels.
                              Required.
                            nullable: true
                            type: string
                          key:
                            description: "The key of the password in that Secret. Default: password."
                            nullable: true
                            type: string
                          masterName:
                            description: The name under which those Sentinels know the master.
                            nullable: true
                            type: string
                          port:
                            description: "The port on that host. Default: 6379, or 26379 with masterName."
                            format: int32
                            nullable: true
                            type: integer
                          secretName:
                            description: "A Secret with the password of the source. Default: it has none."
                            nullable: true
                            type: string
                          sentinelKey:
                            description: The key of the Sentinels' password in that Secret, if their password differs.
                            nullable: true
                            type: string
                          tls:
                            description: "Whether the source speaks TLS, with a certificate from a CA of spec.tls. Default: as this instance."
                            nullable: true
                            type: boolean
                          username:
                            description: "The user to log in as, who needs PSYNC, INFO, CONFIG, CLIENT and SLAVEOF. Default: default."
                            nullable: true
                            type: string
                        type: object
                      replicas:
                        description: "The number of data pods, the master included. 0 stops every pod and keeps the PVCs. Default: 3."
                        format: int32
                        nullable: true
                        type: integer
                      replicasService:
                        description: The Service NAME-replicas.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of the Service, such as a load balancer reads.
                            nullable: true
                            type: object
                          externalTrafficPolicy:
                            description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                            nullable: true
                            type: string
                          internalTrafficPolicy:
                            description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                            nullable: true
                            type: string
                          ipFamilies:
                            description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                            items:
                              type: string
                            nullable: true
                            type: array
                          ipFamilyPolicy:
                            description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                            nullable: true
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of the Service, besides the operator's.
                            nullable: true
                            type: object
                          loadBalancerClass:
                            description: |-
                              The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                              the cluster's.
                            nullable: true
                            type: string
                          loadBalancerSourceRanges:
                            description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                            items:
                              type: string
                            nullable: true
                            type: array
                          nodePort:
                            description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                            format: int32
                            nullable: true
                            type: integer
                          type:
                            description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                            nullable: true
                            type: string
                        type: object
                      resources:
                        description: >-
                          Resources of the redis container. A memory limit sets maxmemory to 75% of it,
                          unless config sets maxmemory.
                        nullable: true
                        properties:
                          limits:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: The most that the container may use.
                            nullable: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                            nullable: true
                            type: object
                        type: object
                      restartedAt:
                        description: >-
                          Any text, such as a time. Each new value restarts every pod but the gateways
                          once, one at a time.
                        nullable: true
                        type: string
                      restoreFrom:
                        description: >-
                          A backup that a new resource starts from. It is restored once, and never over
                          existing data.
                        nullable: true
                        properties:
                          endpoint:
                            description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                            nullable: true
                            type: string
                          region:
                            description: "The region of the bucket. Default: us-east-1."
                            nullable: true
                            type: string
                          secretName:
                            description: |-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                              Default: the identity of the pods' service account.
                            nullable: true
                            type: string
                          upload:
                            description: >-
                              True, in place of a url, waits for a local backup from `kubectl redisop
                              restore`.
                            nullable: true
                            type: boolean
                          url:
                            description: >-
                              The directory of a backup, such as s3://backups/redis/shop/cache/ID, or its
                              parent for the latest backup.
                            nullable: true
                            type: string
                        type: object
                      sentinel:
                        description: The Sentinels, which replace a master that stops responding.
                        nullable: true
                        properties:
                          auth:
                            description: Whether clients need the password for Sentinel too.
                            nullable: true
                            properties:
                              enabled:
                                description: "False lets clients discover the master, and no more, without a password. Default: true."
                                nullable: true
                                type: boolean
                            type: object
                          downAfter:
                            description: |-
                              How long the master may be unresponsive before it is replaced. Below 2s, a healthy new master can be replaced
                              too. Default: 2s.
                            nullable: true
                            x-kubernetes-int-or-string: true
                          failoverTimeout:
                            description: "How long a step of the Sentinels' failover may take. A failed one is repeated after twice this. Default: 3s."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          image:
                            description: "The image of the Sentinels. Default: that of the data pods."
                            nullable: true
                            type: string
                          masterName:
                            description: "The name under which clients ask for the master. It cannot be changed. Default: redismaster."
                            nullable: true
                            type: string
                          parallelSyncs:
                            description: "How many replicas the Sentinels point at a new master at a time. Default: 2."
                            format: int32
                            nullable: true
                            type: integer
                          pdb:
                            description: |-
                              The PodDisruptionBudget of the Sentinels. It is refused if it can leave fewer than a failover needs: the quorum,
                              and a majority. Default: one pod at a time, where that leaves enough.
                            nullable: true
                            properties:
                              enabled:
                                description: False removes the PodDisruptionBudget.
                                nullable: true
                                type: boolean
                              maxUnavailable:
                                description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                                nullable: true
                                x-kubernetes-int-or-string: true
                              minAvailable:
                                description: |-
                                  How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                                  maxUnavailable, not both.
                                nullable: true
                                x-kubernetes-int-or-string: true
                            type: object
                          podTemplate:
                            description: >-
                              A pod template that is merged over the operator's. The container is named
                              sentinel.
                            nullable: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          quorum:
                            description: "How many Sentinels must agree that the master is down, from 1 to their number. Default: a majority."
                            format: int32
                            nullable: true
                            type: integer
                          replicas:
                            description: "The number of Sentinels. Default: 3, or 0 for a lone data pod."
                            format: int32
                            nullable: true
                            type: integer
                          resources:
                            description: Resources of the sentinel container.
                            nullable: true
                            properties:
                              limits:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                description: The most that the container may use.
                                nullable: true
                                type: object
                              requests:
                                additionalProperties:
                                  x-kubernetes-preserve-unknown-fields: true
                                description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                                nullable: true
                                type: object
                            type: object
                          service:
                            description: The Service NAME-sentinel.
                            nullable: true
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations of the Service, such as a load balancer reads.
                                nullable: true
                                type: object
                              externalTrafficPolicy:
                                description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                                nullable: true
                                type: string
                              internalTrafficPolicy:
                                description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                                nullable: true
                                type: string
                              ipFamilies:
                                description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              ipFamilyPolicy:
                                description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                                nullable: true
                                type: string
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels of the Service, besides the operator's.
                                nullable: true
                                type: object
                              loadBalancerClass:
                                description: |-
                                  The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                                  the cluster's.
                                nullable: true
                                type: string
                              loadBalancerSourceRanges:
                                description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                                items:
                                  type: string
                                nullable: true
                                type: array
                              nodePort:
                                description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                                format: int32
                                nullable: true
                                type: integer
                              type:
                                description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                                nullable: true
                                type: string
                            type: object
                        type: object
                      service:
                        description: The Service NAME-master.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of the Service, such as a load balancer reads.
                            nullable: true
                            type: object
                          externalTrafficPolicy:
                            description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                            nullable: true
                            type: string
                          internalTrafficPolicy:
                            description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                            nullable: true
                            type: string
                          ipFamilies:
                            description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                            items:
                              type: string
                            nullable: true
                            type: array
                          ipFamilyPolicy:
                            description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                            nullable: true
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of the Service, besides the operator's.
                            nullable: true
                            type: object
                          loadBalancerClass:
                            description: |-
                              The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                              the cluster's.
                            nullable: true
                            type: string
                          loadBalancerSourceRanges:
                            description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                            items:
                              type: string
                            nullable: true
                            type: array
                          nodePort:
                            description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                            format: int32
                            nullable: true
                            type: integer
                          type:
                            description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                            nullable: true
                            type: string
                        type: object
                      storage:
                        description: >-
                          A PersistentVolumeClaim for each data pod. Without a size there is no PVC and
                          no persistence.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of each PVC, such as a backup tool reads.
                            nullable: true
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of each PVC, besides the operator's.
                            nullable: true
                            type: object
                          size:
                            description: |-
                              The size of each PVC, such as 10Gi. With it, the server keeps an append-only file that is synced each second,
                              and snapshots. It can be set for a running instance, and raised if the storage class allows that.
                            x-kubernetes-preserve-unknown-fields: true
                          storageClassName:
                            description: "The storage class of the PVCs. Default: the cluster's. It cannot be changed."
                            nullable: true
                            type: string
                        type: object
                      tls:
                        description: TLS for clients and between the pods.
                        nullable: true
                        properties:
                          enabled:
                            description: |-
                              True makes the servers and Sentinels speak only TLS, on their usual ports. It can be switched on while
                              pods run, but not off. Default: true with a secretName, and else false.
                            nullable: true
                            type: boolean
                          extraNames:
                            description: >-
                              DNS names and IP addresses that the operator's certificate is for, besides the
                              Services.
                            items:
                              type: string
                            nullable: true
                            type: array
                          rotationOverlap:
                            description: "How long clients have to pick up a new CA before a certificate from it is served. Default: 10m."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          secretName:
                            description: |-
                              A Secret of your own with tls.crt, tls.key and ca.crt, such as cert-manager writes. Default: the operator keeps
                              a CA and a certificate in NAME-tls.
                            nullable: true
                            type: string
                        type: object
                      users:
                        description: >-
                          ACL users in addition to the default user that auth configures. Each has its
                          own password.
                        items:
                          description: An ACL user.
                          properties:
                            key:
                              description: "The key of the password in that Secret. Default: password."
                              nullable: true
                              type: string
                            name:
                              description: "The name that the user logs in with: lower-case letters, digits and '-'."
                              nullable: true
                              type: string
                            rules:
                              description: |-
                                What the user may do, as ACL rules for keys, channels and commands, such as "~shop:* &shop:* +@all -@dangerous
                                +info". Administration is never granted.
                              nullable: true
                              type: string
                            secretName:
                              description: "A Secret of your own that holds the user's password. Default: one is generated into NAME-user-USER."
                              nullable: true
                              type: string
                          type: object
                        nullable: true
                        type: array
                    type: object
                  redisCluster:
                    description: >-
                      Part of the spec of a RedisCluster. A list, a pdb and auth each count as one
                      value.
                    nullable: true
                    properties:
                      acceptDataLoss:
                        description: |-
                          True allows a forced failover, and actions that drop the last copy of data that is not saved to a PVC. A shard
                          that has lost every copy then starts again empty, automatically. Default: false.
                        nullable: true
                        type: boolean
                      announce:
                        description: "What the nodes give to clients: Address, or Hostname for names that are in the certificate. Default: Address."
                        nullable: true
                        type: string
                      auth:
                        description: >-
                          The password that clients log in with. By default it is generated into the
                          Secret NAME-auth, key password.
                        nullable: true
                        properties:
                          enabled:
                            description: "False lets clients in without a password. Default: true."
                            nullable: true
                            type: boolean
                          key:
                            description: "The key of the password in that Secret. Default: password."
                            nullable: true
                            type: string
                          rotationOverlap:
                            description: |-
                              How long the old password keeps working after its Secret gets a new one. It also applies to spec.users. Default:
                              10m.
                            nullable: true
                            x-kubernetes-int-or-string: true
                          secretName:
                            description: A Secret of your own, in the same namespace, that holds the password.
                            nullable: true
                            type: string
                        type: object
                      backup:
                        description: Where backups are stored, and when they are taken.
                        nullable: true
                        properties:
                          endpoint:
                            description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                            nullable: true
                            type: string
                          keep:
                            description: "How many backups of this resource are kept. Older ones are deleted once a new one is complete. Default: 7."
                            format: int32
                            nullable: true
                            type: integer
                          region:
                            description: "The region of the bucket. Default: us-east-1."
                            nullable: true
                            type: string
                          schedule:
                            description: |-
                              When to take a backup: five fields as in cron, in UTC, such as "0 3 * * *", or an interval such as 6h. Default:
                              only on request.
                            nullable: true
                            type: string
                          secretName:
                            description: |-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                              Default: the identity of the pods' service account.
                            nullable: true
                            type: string
                          url:
                            description: >-
                              The bucket and an optional path, such as s3://backups/redis. Each backup is a
                              directory NAMESPACE/NAME/ID in it.
                            nullable: true
                            type: string
                        type: object
                      config:
                        additionalProperties:
                          x-kubernetes-preserve-unknown-fields: true
                        description: |-
                          Server settings by name. A value is a scalar, or a list for a repeated setting. Settings that the operator owns
                          are refused. A change is applied to the running servers, or by a rolling restart if that is not possible.
                        nullable: true
                        type: object
                      externalAccess:
                        description: >-
                          Services for clients outside Kubernetes, which cannot reach the pods'
                          addresses. It needs a password.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of each Service. In a value, {service} stands for its name.
                            nullable: true
                            type: object
                          externalTrafficPolicy:
                            description: "Cluster, or Local to send clients only to pods on the node that they reach. Default: Cluster."
                            nullable: true
                            type: string
                          firstNodePort:
                            description: "The node port of NAME-external. The other Services get the ports after it. Default: Kubernetes chooses each."
                            format: int32
                            nullable: true
                            type: integer
                          host:
                            description: |-
                              The name or address that clients are given. {service} stands for the name of each Service. Default: the load
                              balancer's, or that of the pod's node.
                            nullable: true
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of each Service, besides the operator's.
                            nullable: true
                            type: object
                          loadBalancerClass:
                            description: |-
                              The controller that provides the load balancers. It cannot be changed while the type is LoadBalancer. Default:
                              the cluster's.
                            nullable: true
                            type: string
                          loadBalancerSourceRanges:
                            description: "The networks that the load balancers let in, such as 10.0.0.0/8. Default: all."
                            items:
                              type: string
                            nullable: true
                            type: array
                          type:
                            description: "NodePort or LoadBalancer. Default: NodePort."
                            nullable: true
                            type: string
                        type: object
                      image:
                        description: "A stock image of Redis 7.0 or later, or of Valkey. Default: redis:8.8."
                        nullable: true
                        type: string
                      monitoring:
                        description: What Prometheus needs to find the pods.
                        nullable: true
                        properties:
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of the PodMonitor, by which a Prometheus selects it.
                            nullable: true
                            type: object
                          podMonitor:
                            description: "True makes a PodMonitor for the Prometheus operator. The agents serve their metrics either way. Default: false."
                            nullable: true
                            type: boolean
                        type: object
                      networkPolicy:
                        description: A NetworkPolicy for the pods.
                        nullable: true
                        properties:
                          clients:
                            description: "Who may reach the servers, Sentinels and HAProxies, as in a NetworkPolicy's from. Default: the namespace's pods."
                            items:
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            type: array
                          enabled:
                            description: "True keeps out all but the instance's own pods, the operator, and those named here. Default: false."
                            nullable: true
                            type: boolean
                          monitors:
                            description: "Who may read metrics, reports and HAProxy's statistics, in the same form. Default: only the operator."
                            items:
                              nullable: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            nullable: true
                            type: array
                        type: object
                      nodeTimeout:
                        description: "How long a master may be unresponsive before the other masters have it replaced. Default: 5s."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      paused:
                        description: >-
                          True stops rollouts, resharding and every change to the cluster's objects.
                          Failover and repair continue.
                        nullable: true
                        type: boolean
                      pdb:
                        description: "The PodDisruptionBudget of each shard. Default: one of its pods at a time."
                        nullable: true
                        properties:
                          enabled:
                            description: False removes the PodDisruptionBudget.
                            nullable: true
                            type: boolean
                          maxUnavailable:
                            description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          minAvailable:
                            description: |-
                              How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                              maxUnavailable, not both.
                            nullable: true
                            x-kubernetes-int-or-string: true
                        type: object
                      podTemplate:
                        description: A pod template that is merged over the operator's. The container is named redis.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      repair:
                        description: How long the controller tries to repair a shard before it promotes a replica.
                        nullable: true
                        properties:
                          interval:
                            description: "How long the controller waits for each attempt to work. Default: 5s."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          tries:
                            description: "How many times the controller introduces the Redis nodes to each other. Default: 3."
                            format: int32
                            nullable: true
                            type: integer
                        type: object
                      replicasPerShard:
                        description: "The number of pods in each shard besides its master. Default: 1."
                        format: int32
                        nullable: true
                        type: integer
                      resources:
                        description: >-
                          Resources of the redis container. A memory limit sets maxmemory to 75% of it,
                          unless config sets maxmemory.
                        nullable: true
                        properties:
                          limits:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: The most that the container may use.
                            nullable: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-preserve-unknown-fields: true
                            description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                            nullable: true
                            type: object
                        type: object
                      restartedAt:
                        description: >-
                          Any text, such as a time. Each new value restarts every pod once, one pod at a
                          time.
                        nullable: true
                        type: string
                      restoreFrom:
                        description: >-
                          A backup that a new resource starts from. It is restored once, and never over
                          existing data.
                        nullable: true
                        properties:
                          endpoint:
                            description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                            nullable: true
                            type: string
                          region:
                            description: "The region of the bucket. Default: us-east-1."
                            nullable: true
                            type: string
                          secretName:
                            description: |-
                              A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                              Default: the identity of the pods' service account.
                            nullable: true
                            type: string
                          upload:
                            description: >-
                              True, in place of a url, waits for a local backup from `kubectl redisop
                              restore`.
                            nullable: true
                            type: boolean
                          url:
                            description: >-
                              The directory of a backup, such as s3://backups/redis/shop/cache/ID, or its
                              parent for the latest backup.
                            nullable: true
                            type: string
                        type: object
                      service:
                        description: The Service NAME-cluster.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of the Service, such as a load balancer reads.
                            nullable: true
                            type: object
                          externalTrafficPolicy:
                            description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                            nullable: true
                            type: string
                          internalTrafficPolicy:
                            description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                            nullable: true
                            type: string
                          ipFamilies:
                            description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                            items:
                              type: string
                            nullable: true
                            type: array
                          ipFamilyPolicy:
                            description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                            nullable: true
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of the Service, besides the operator's.
                            nullable: true
                            type: object
                          loadBalancerClass:
                            description: |-
                              The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                              the cluster's.
                            nullable: true
                            type: string
                          loadBalancerSourceRanges:
                            description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                            items:
                              type: string
                            nullable: true
                            type: array
                          nodePort:
                            description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                            format: int32
                            nullable: true
                            type: integer
                          type:
                            description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                            nullable: true
                            type: string
                        type: object
                      shards:
                        description: "The number of shards. A change moves as few slots as possible, and clients keep working meanwhile. Default: 3."
                        format: int32
                        nullable: true
                        type: integer
                      spreadMastersAfter:
                        description: |-
                          If masters are crowded on one node, they hand over to replicas elsewhere once the cluster has been ready for
                          this long and no failover has been requested. 0 leaves them where they are. Default: 5m.
                        nullable: true
                        x-kubernetes-int-or-string: true
                      stopped:
                        description: "True stops every pod, and keeps the PVCs and the slots. Default: false."
                        nullable: true
                        type: boolean
                      storage:
                        description: >-
                          A PersistentVolumeClaim for each pod. Without a size there is no PVC and no
                          persistence.
                        nullable: true
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            description: Annotations of each PVC, such as a backup tool reads.
                            nullable: true
                            type: object
                          labels:
                            additionalProperties:
                              type: string
                            description: Labels of each PVC, besides the operator's.
                            nullable: true
                            type: object
                          size:
                            description: |-
                              The size of each PVC, such as 10Gi. With it, the server keeps an append-only file that is synced each second,
                              and snapshots. It can be set for a running instance, and raised if the storage class allows that.
                            x-kubernetes-preserve-unknown-fields: true
                          storageClassName:
                            description: "The storage class of the PVCs. Default: the cluster's. It cannot be changed."
                            nullable: true
                            type: string
                        type: object
                      tls:
                        description: TLS for clients and between the pods.
                        nullable: true
                        properties:
                          enabled:
                            description: |-
                              True makes the servers and Sentinels speak only TLS, on their usual ports. It can be switched on while
                              pods run, but not off. Default: true with a secretName, and else false.
                            nullable: true
                            type: boolean
                          extraNames:
                            description: >-
                              DNS names and IP addresses that the operator's certificate is for, besides the
                              Services.
                            items:
                              type: string
                            nullable: true
                            type: array
                          rotationOverlap:
                            description: "How long clients have to pick up a new CA before a certificate from it is served. Default: 10m."
                            nullable: true
                            x-kubernetes-int-or-string: true
                          secretName:
                            description: |-
                              A Secret of your own with tls.crt, tls.key and ca.crt, such as cert-manager writes. Default: the operator keeps
                              a CA and a certificate in NAME-tls.
                            nullable: true
                            type: string
                        type: object
                      users:
                        description: >-
                          ACL users in addition to the default user that auth configures. Each has its
                          own password.
                        items:
                          description: An ACL user.
                          properties:
                            key:
                              description: "The key of the password in that Secret. Default: password."
                              nullable: true
                              type: string
                            name:
                              description: "The name that the user logs in with: lower-case letters, digits and '-'."
                              nullable: true
                              type: string
                            rules:
                              description: |-
                                What the user may do, as ACL rules for keys, channels and commands, such as "~shop:* &shop:* +@all -@dangerous
                                +info". Administration is never granted.
                              nullable: true
                              type: string
                            secretName:
                              description: "A Secret of your own that holds the user's password. Default: one is generated into NAME-user-USER."
                              nullable: true
                              type: string
                          type: object
                        nullable: true
                        type: array
                    type: object
                type: object
              enforcement:
                description: "Deny refuses a resource that breaks a limit or a rule, and Warn accepts it with a warning. Default: Deny."
                nullable: true
                type: string
              exceptions:
                description: The resources that may break limits or rules of this policy for a time.
                items:
                  description: Leave to break limits or rules of the policy until a certain time.
                  properties:
                    name:
                      description: "The name of the resource. Default: all in the namespace."
                      nullable: true
                      type: string
                    namespace:
                      description: The namespace of the resources. Required.
                      nullable: true
                      type: string
                    reason:
                      description: Why the exception is needed. Required.
                      nullable: true
                      type: string
                    rules:
                      description: "The names of rules, or of limits such as minReplicas. Default: all."
                      items:
                        type: string
                      nullable: true
                      type: array
                    until:
                      description: >-
                        When the exception expires, such as 2027-03-01T00:00:00Z. A date alone means
                        its start in UTC. Required.
                      nullable: true
                      type: string
                  type: object
                nullable: true
                type: array
              limits:
                description: >-
                  The limits that a Redis or a RedisCluster must meet. Those of every policy that
                  selects it apply.
                nullable: true
                properties:
                  allowedImages:
                    description: |-
                      Every container's image must match one of these patterns. * stands for any text, and a name without a tag allows
                      every tag.
                    items:
                      type: string
                    nullable: true
                    type: array
                  maxMemory:
                    description: The highest memory limit of any container. The data pods must have a limit.
                    x-kubernetes-preserve-unknown-fields: true
                  maxStorage:
                    description: The largest size of a PVC.
                    x-kubernetes-preserve-unknown-fields: true
                  minReplicas:
                    description: The minimum number of data pods, or of pods in each shard.
                    format: int32
                    nullable: true
                    type: integer
                  require:
                    description: "What must be switched on: auth, tls, storage."
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
              namespaceSelector:
                description: "The namespaces that the policy applies to, by their labels. Default: all."
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              objectSelector:
                description: "The resources that the policy applies to, by their own labels. Default: all in those namespaces."
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              priority:
                description: |-
                  Where policies give the same field a default, the higher priority wins, and then the name that sorts first.
                  Default: 0.
                format: int32
                nullable: true
                type: integer
              rules:
                description: Conditions in CEL that a resource must meet.
                items:
                  description: A condition that a resource must meet.
                  properties:
                    expression:
                      description: >-
                        A CEL expression over object (with its defaults), oldObject and
                        namespaceObject, which must be true. Required.
                      nullable: true
                      type: string
                    field:
                      description: "The field that the error points at, such as spec.config. Default: spec."
                      nullable: true
                      type: string
                    kinds:
                      description: "The kinds that the rule applies to. Default: Redis, RedisCluster and NFSServer."
                      items:
                        type: string
                      nullable: true
                      type: array
                    message:
                      description: "What to tell the author of a resource that breaks the rule. Default: the expression."
                      nullable: true
                      type: string
                    name:
                      description: The name by which messages and exceptions refer to the rule. Required.
                      nullable: true
                      type: string
                  type: object
                nullable: true
                type: array
            type: object
          status:
            description: The existing resources that break the policy.
            nullable: true
            properties:
              conditions:
                description: "Ready: the whole policy is valid and in force. Compliant: no existing resource breaks it."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              violatingResources:
                description: How many resources break the policy.
                format: int32
                nullable: true
                type: integer
              violations:
                description: The first 100 violations, by namespace and name.
                items:
                  description: A field of an existing resource that breaks a limit or a rule.
                  properties:
                    field:
                      description: The field that breaks the limit or the rule.
                      type: string
                    kind:
                      description: The kind of the resource.
                      type: string
                    message:
                      description: The limit or the rule, and how to meet it.
                      type: string
                    name:
                      description: The name of the resource.
                      type: string
                    namespace:
                      description: The namespace of the resource.
                      type: string
                    rule:
                      default: ""
                      description: The name of the limit or the rule.
                      type: string
                  required:
                  - field
                  - kind
                  - message
                  - name
                  - namespace
                  type: object
                type: array
            type: object
        required:
        - spec
        title: RedisopPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
  name: redisclusters.redisop.dev
spec:
  group: redisop.dev
  names:
    categories:
    - redisop
    kind: RedisCluster
    plural: redisclusters
    singular: rediscluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .spec.shards
      name: Shards
      type: integer
    - jsonPath: .spec.replicasPerShard
      name: Replicas
      type: integer
    - jsonPath: .status.readyReplicas
      name: Available
      type: integer
    - jsonPath: .status.slotsToMove
      name: To move
      type: integer
    - jsonPath: .spec.image
      name: Image
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Redis or Valkey in cluster mode, whose keys are spread over shards.
        properties:
          spec:
            description: >-
              The desired state. An empty spec gives three shards of two pods, and a
              generated password.
            properties:
              acceptDataLoss:
                description: |-
                  True allows a forced failover, and actions that drop the last copy of data that is not saved to a PVC. A shard
                  that has lost every copy then starts again empty, automatically. Default: false.
                nullable: true
                type: boolean
              announce:
                description: "What the nodes give to clients: Address, or Hostname for names that are in the certificate. Default: Address."
                nullable: true
                type: string
              auth:
                description: >-
                  The password that clients log in with. By default it is generated into the
                  Secret NAME-auth, key password.
                nullable: true
                properties:
                  enabled:
                    description: "False lets clients in without a password. Default: true."
                    nullable: true
                    type: boolean
                  key:
                    description: "The key of the password in that Secret. Default: password."
                    nullable: true
                    type: string
                  rotationOverlap:
                    description: |-
                      How long the old password keeps working after its Secret gets a new one. It also applies to spec.users. Default:
                      10m.
                    nullable: true
                    x-kubernetes-int-or-string: true
                  secretName:
                    description: A Secret of your own, in the same namespace, that holds the password.
                    nullable: true
                    type: string
                type: object
              backup:
                description: Where backups are stored, and when they are taken.
                nullable: true
                properties:
                  endpoint:
                    description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                    nullable: true
                    type: string
                  keep:
                    description: "How many backups of this resource are kept. Older ones are deleted once a new one is complete. Default: 7."
                    format: int32
                    nullable: true
                    type: integer
                  region:
                    description: "The region of the bucket. Default: us-east-1."
                    nullable: true
                    type: string
                  schedule:
                    description: |-
                      When to take a backup: five fields as in cron, in UTC, such as "0 3 * * *", or an interval such as 6h. Default:
                      only on request.
                    nullable: true
                    type: string
                  secretName:
                    description: |-
                      A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                      Default: the identity of the pods' service account.
                    nullable: true
                    type: string
                  url:
                    description: >-
                      The bucket and an optional path, such as s3://backups/redis. Each backup is a
                      directory NAMESPACE/NAME/ID in it.
                    nullable: true
                    type: string
                type: object
              config:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Server settings by name. A value is a scalar, or a list for a repeated setting. Settings that the operator owns
                  are refused. A change is applied to the running servers, or by a rolling restart if that is not possible.
                nullable: true
                type: object
              externalAccess:
                description: >-
                  Services for clients outside Kubernetes, which cannot reach the pods'
                  addresses. It needs a password.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of each Service. In a value, {service} stands for its name.
                    nullable: true
                    type: object
                  externalTrafficPolicy:
                    description: "Cluster, or Local to send clients only to pods on the node that they reach. Default: Cluster."
                    nullable: true
                    type: string
                  firstNodePort:
                    description: "The node port of NAME-external. The other Services get the ports after it. Default: Kubernetes chooses each."
                    format: int32
                    nullable: true
                    type: integer
                  host:
                    description: |-
                      The name or address that clients are given. {service} stands for the name of each Service. Default: the load
                      balancer's, or that of the pod's node.
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of each Service, besides the operator's.
                    nullable: true
                    type: object
                  loadBalancerClass:
                    description: |-
                      The controller that provides the load balancers. It cannot be changed while the type is LoadBalancer. Default:
                      the cluster's.
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    description: "The networks that the load balancers let in, such as 10.0.0.0/8. Default: all."
                    items:
                      type: string
                    nullable: true
                    type: array
                  type:
                    description: "NodePort or LoadBalancer. Default: NodePort."
                    nullable: true
                    type: string
                type: object
              image:
                description: "A stock image of Redis 7.0 or later, or of Valkey. Default: redis:8.8."
                nullable: true
                type: string
              monitoring:
                description: What Prometheus needs to find the pods.
                nullable: true
                properties:
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of the PodMonitor, by which a Prometheus selects it.
                    nullable: true
                    type: object
                  podMonitor:
                    description: "True makes a PodMonitor for the Prometheus operator. The agents serve their metrics either way. Default: false."
                    nullable: true
                    type: boolean
                type: object
              networkPolicy:
                description: A NetworkPolicy for the pods.
                nullable: true
                properties:
                  clients:
                    description: "Who may reach the servers, Sentinels and HAProxies, as in a NetworkPolicy's from. Default: the namespace's pods."
                    items:
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  enabled:
                    description: "True keeps out all but the instance's own pods, the operator, and those named here. Default: false."
                    nullable: true
                    type: boolean
                  monitors:
                    description: "Who may read metrics, reports and HAProxy's statistics, in the same form. Default: only the operator."
                    items:
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                type: object
              nodeTimeout:
                description: "How long a master may be unresponsive before the other masters have it replaced. Default: 5s."
                nullable: true
                x-kubernetes-int-or-string: true
              paused:
                description: >-
                  True stops rollouts, resharding and every change to the cluster's objects.
                  Failover and repair continue.
                nullable: true
                type: boolean
              pdb:
                description: "The PodDisruptionBudget of each shard. Default: one of its pods at a time."
                nullable: true
                properties:
                  enabled:
                    description: False removes the PodDisruptionBudget.
                    nullable: true
                    type: boolean
                  maxUnavailable:
                    description: "How many pods may be unavailable at once: a number, or a percentage, which is rounded up."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  minAvailable:
                    description: |-
                      How many pods must stay available: a number, or a percentage, which is rounded up. Set either this or
                      maxUnavailable, not both.
                    nullable: true
                    x-kubernetes-int-or-string: true
                type: object
              podTemplate:
                description: A pod template that is merged over the operator's. The container is named redis.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              repair:
                description: How long the controller tries to repair a shard before it promotes a replica.
                nullable: true
                properties:
                  interval:
                    description: "How long the controller waits for each attempt to work. Default: 5s."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  tries:
                    description: "How many times the controller introduces the Redis nodes to each other. Default: 3."
                    format: int32
                    nullable: true
                    type: integer
                type: object
              replicasPerShard:
                description: "The number of pods in each shard besides its master. Default: 1."
                format: int32
                nullable: true
                type: integer
              resources:
                description: >-
                  Resources of the redis container. A memory limit sets maxmemory to 75% of it,
                  unless config sets maxmemory.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: The most that the container may use.
                    nullable: true
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "What the container is guaranteed, such as cpu: 250m or memory: 1Gi."
                    nullable: true
                    type: object
                type: object
              restartedAt:
                description: >-
                  Any text, such as a time. Each new value restarts every pod once, one pod at a
                  time.
                nullable: true
                type: string
              restoreFrom:
                description: >-
                  A backup that a new resource starts from. It is restored once, and never over
                  existing data.
                nullable: true
                properties:
                  endpoint:
                    description: "The address of a store other than AWS, such as https://s3.example:9000. Default: AWS."
                    nullable: true
                    type: string
                  region:
                    description: "The region of the bucket. Default: us-east-1."
                    nullable: true
                    type: string
                  secretName:
                    description: |-
                      A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and ca.crt if the store has a private CA.
                      Default: the identity of the pods' service account.
                    nullable: true
                    type: string
                  upload:
                    description: >-
                      True, in place of a url, waits for a local backup from `kubectl redisop
                      restore`.
                    nullable: true
                    type: boolean
                  url:
                    description: >-
                      The directory of a backup, such as s3://backups/redis/shop/cache/ID, or its
                      parent for the latest backup.
                    nullable: true
                    type: string
                type: object
              service:
                description: The Service NAME-cluster.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of the Service, such as a load balancer reads.
                    nullable: true
                    type: object
                  externalTrafficPolicy:
                    description: "Cluster, or Local to send outside clients only to pods on the node that they reach. Default: Cluster."
                    nullable: true
                    type: string
                  internalTrafficPolicy:
                    description: "Cluster, or Local to send a pod only to pods on its own node. Default: Cluster."
                    nullable: true
                    type: string
                  ipFamilies:
                    description: "IPv4, IPv6 or both. The first cannot be changed. Default: the cluster's."
                    items:
                      type: string
                    nullable: true
                    type: array
                  ipFamilyPolicy:
                    description: "SingleStack, PreferDualStack or RequireDualStack. Default: SingleStack, or RequireDualStack with two ipFamilies."
                    nullable: true
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of the Service, besides the operator's.
                    nullable: true
                    type: object
                  loadBalancerClass:
                    description: |-
                      The controller that provides the load balancer. It cannot be changed while the type is LoadBalancer. Default:
                      the cluster's.
                    nullable: true
                    type: string
                  loadBalancerSourceRanges:
                    description: "The networks that a load balancer lets in, such as 10.0.0.0/8. Default: all."
                    items:
                      type: string
                    nullable: true
                    type: array
                  nodePort:
                    description: "The node port that leads to the Service's first port. Default: Kubernetes chooses one."
                    format: int32
                    nullable: true
                    type: integer
                  type:
                    description: "ClusterIP, NodePort or LoadBalancer. Default: ClusterIP."
                    nullable: true
                    type: string
                type: object
              shards:
                description: "The number of shards. A change moves as few slots as possible, and clients keep working meanwhile. Default: 3."
                format: int32
                nullable: true
                type: integer
              spreadMastersAfter:
                description: |-
                  If masters are crowded on one node, they hand over to replicas elsewhere once the cluster has been ready for
                  this long and no failover has been requested. 0 leaves them where they are. Default: 5m.
                nullable: true
                x-kubernetes-int-or-string: true
              stopped:
                description: "True stops every pod, and keeps the PVCs and the slots. Default: false."
                nullable: true
                type: boolean
              storage:
                description: >-
                  A PersistentVolumeClaim for each pod. Without a size there is no PVC and no
                  persistence.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of each PVC, such as a backup tool reads.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels of each PVC, besides the operator's.
                    nullable: true
                    type: object
                  size:
                    description: |-
                      The size of each PVC, such as 10Gi. With it, the server keeps an append-only file that is synced each second,
                      and snapshots. It can be set for a running instance, and raised if the storage class allows that.
                    x-kubernetes-preserve-unknown-fields: true
                  storageClassName:
                    description: "The storage class of the PVCs. Default: the cluster's. It cannot be changed."
                    nullable: true
                    type: string
                type: object
              tls:
                description: TLS for clients and between the pods.
                nullable: true
                properties:
                  enabled:
                    description: |-
                      True makes the servers and Sentinels speak only TLS, on their usual ports. It can be switched on while
                      pods run, but not off. Default: true with a secretName, and else false.
                    nullable: true
                    type: boolean
                  extraNames:
                    description: >-
                      DNS names and IP addresses that the operator's certificate is for, besides the
                      Services.
                    items:
                      type: string
                    nullable: true
                    type: array
                  rotationOverlap:
                    description: "How long clients have to pick up a new CA before a certificate from it is served. Default: 10m."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  secretName:
                    description: |-
                      A Secret of your own with tls.crt, tls.key and ca.crt, such as cert-manager writes. Default: the operator keeps
                      a CA and a certificate in NAME-tls.
                    nullable: true
                    type: string
                type: object
              users:
                description: >-
                  ACL users in addition to the default user that auth configures. Each has its
                  own password.
                items:
                  description: An ACL user.
                  properties:
                    key:
                      description: "The key of the password in that Secret. Default: password."
                      nullable: true
                      type: string
                    name:
                      description: "The name that the user logs in with: lower-case letters, digits and '-'."
                      nullable: true
                      type: string
                    rules:
                      description: |-
                        What the user may do, as ACL rules for keys, channels and commands, such as "~shop:* &shop:* +@all -@dangerous
                        +info". Administration is never granted.
                      nullable: true
                      type: string
                    secretName:
                      description: "A Secret of your own that holds the user's password. Default: one is generated into NAME-user-USER."
                      nullable: true
                      type: string
                  type: object
                nullable: true
                type: array
            type: object
          status:
            description: The observed state.
            nullable: true
            properties:
              accepted:
                description: The values from the last valid spec that later edits are checked against.
                nullable: true
                properties:
                  addingStorage:
                    description: Whether the spec has storage, and a data pod still runs without its PVC.
                    type: boolean
                  image:
                    description: The image of the data pods.
                    type: string
                  masterName:
                    description: The name under which clients ask the Sentinels for the master.
                    type: string
                  podsPerShard:
                    description: The pods that each shard of a cluster has while it runs.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  running:
                    default: false
                    description: Whether the spec asks for any pod.
                    type: boolean
                  startsAs:
                    description: The role in which this site began. Absent without another site.
                    enum:
                    - Primary
                    - Standby
                    - null
                    nullable: true
                    type: string
                  storageClassName:
                    description: The storage class of the PVCs.
                    nullable: true
                    type: string
                  storageSize:
                    description: The size that the PVCs have been given. Absent without storage.
                    nullable: true
                    type: string
                  tls:
                    description: Whether TLS is on.
                    type: boolean
                required:
                - image
                - masterName
                type: object
              arrival:
                description: >-
                  The progress of the restore (spec.restoreFrom) or the migration
                  (spec.replicaOf).
                nullable: true
                properties:
                  notes:
                    description: What was restored, or what happened to the source of the migration.
                    items:
                      type: string
                    type: array
                  phase:
                    description: >-
                      A restore is Fetching, Loading and then Restored. A migration is Following,
                      CuttingOver and then CutOver.
                    enum:
                    - Fetching
                    - Loading
                    - Restored
                    - Following
                    - CuttingOver
                    - CutOver
                    type: string
                required:
                - phase
                type: object
              backup:
                description: The state of the backups.
                nullable: true
                properties:
                  failure:
                    description: The latest attempt, if it failed.
                    nullable: true
                    properties:
                      message:
                        description: Why the backup failed.
                        type: string
                      time:
                        description: When the backup failed.
                        format: date-time
                        type: string
                    required:
                    - message
                    - time
                    type: object
                  last:
                    description: The latest complete backup.
                    nullable: true
                    properties:
                      bytes:
                        description: The total size of the backup's files.
                        format: int64
                        type: integer
                      time:
                        description: >-
                          When the backup began. It holds every write that had reached the replicas by
                          then.
                        format: date-time
                        type: string
                      url:
                        description: The directory of the backup, in the form that spec.restoreFrom.url takes.
                        type: string
                    required:
                    - bytes
                    - time
                    - url
                    type: object
                  lastScheduled:
                    description: When the schedule last started a backup.
                    format: date-time
                    nullable: true
                    type: string
                  schedule:
                    description: The schedule in effect.
                    nullable: true
                    type: string
                  scheduledSince:
                    description: When that schedule took effect.
                    format: date-time
                    nullable: true
                    type: string
                type: object
              conditions:
                description: |-
                  Ready: everything is as specified. Available: there is a master, or every slot of a cluster is served.
                  RolloutPending: pods must be replaced, or a master must move. BackedUp, with spec.backup: no backup has failed
                  or was missed.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentShards:
                description: The number of those shards.
                format: int32
                nullable: true
                type: integer
              external:
                description: Where clients outside Kubernetes connect, with spec.externalAccess.
                nullable: true
                properties:
                  address:
                    description: The master, or any node of a cluster.
                    nullable: true
                    type: string
                  pods:
                    additionalProperties:
                      type: string
                    description: Each data pod that Sentinels or nodes send clients on to, by its name.
                    type: object
                  sentinel:
                    description: The Sentinels.
                    nullable: true
                    type: string
                type: object
              fewestShards:
                description: The fewest shards that the data would fit in. A scale-in to fewer is refused.
                format: int32
                nullable: true
                type: integer
              handover:
                description: The handover that a rollout has asked for, until the master has changed.
                nullable: true
                properties:
                  count:
                    description: How many times the master was asked.
                    format: int32
                    type: integer
                  epoch:
                    description: The epoch of the master that was asked to hand over.
                    format: int64
                    type: integer
                  failure:
                    description: Why the last attempt failed.
                    nullable: true
                    type: string
                  last:
                    description: When the master was last asked.
                    format: date-time
                    type: string
                required:
                - count
                - epoch
                - last
                type: object
              history:
                description: The last 50 changes of master, oldest first.
                items:
                  description: One change of master.
                  properties:
                    cause:
                      description: One word for programs, such as Failover or ServerExited.
                      type: string
                    divergedCopy:
                      description: The directory in the old master's pod that has a copy of its data from then.
                      nullable: true
                      type: string
                    epoch:
                      description: The epoch in which the new master began.
                      format: int64
                      type: integer
                    from:
                      description: The pod that was the master, unless no pod remembers it.
                      nullable: true
                      type: string
                    fromEpoch:
                      description: The last epoch of that pod.
                      format: int64
                      nullable: true
                      type: integer
                    pauseMilliseconds:
                      description: For about how long no master took writes, if a pod saw both ends of that time.
                      format: int64
                      nullable: true
                      type: integer
                    planned:
                      description: Whether the old master gave up its role in good order.
                      type: boolean
                    shard:
                      description: The shard, in a RedisCluster.
                      format: int32
                      nullable: true
                      type: integer
                    time:
                      description: When the new master was first seen.
                      format: date-time
                      type: string
                    to:
                      description: The pod that became the master.
                      type: string
                    writesMayBeLost:
                      description: Whether the old master may have acknowledged writes that the new one lacks.
                      type: boolean
                  required:
                  - cause
                  - epoch
                  - planned
                  - time
                  - to
                  - writesMayBeLost
                  type: object
                type: array
              ledVersion:
                description: |-
                  The newest server version that has been a master, such as Redis 8.8.0. An image that cannot read its data is
                  refused.
                nullable: true
                type: string
              masterSelector:
                description: >-
                  The label selector of the masters, one for each shard. An autoscaler reads
                  their metrics.
                nullable: true
                type: string
              moved:
                description: >-
                  The pod that was last moved off a retiring node, until it runs on a node that
                  is not retiring.
                nullable: true
                properties:
                  name:
                    description: The name of the pod.
                    type: string
                  nodes:
                    description: >-
                      A digest of the nodes that were not retiring. A failed move is tried again once
                      they change.
                    type: string
                  uid:
                    description: The UID that the pod had before the move.
                    type: string
                required:
                - name
                - nodes
                - uid
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              problems:
                description: What is wrong or what the controller is waiting for, most urgent first.
                items:
                  description: Something that is wrong, or that the controller is waiting for.
                  properties:
                    message:
                      description: What is wrong.
                      type: string
                    nextStep:
                      description: What happens next, or what to do.
                      type: string
                    reason:
                      description: One word for programs, such as PodUnreachable.
                      type: string
                  required:
                  - message
                  - nextStep
                  - reason
                  type: object
                type: array
              readyReplicas:
                description: The number of data pods that are ready.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The number of data pods that exist.
                format: int32
                nullable: true
                type: integer
              restartedAt:
                description: The last value of spec.restartedAt that has been acted on.
                nullable: true
                type: string
              selector:
                description: The label selector of the data pods.
                nullable: true
                type: string
              shards:
                description: Every shard, those that are being emptied included.
                items:
                  description: The state of one shard.
                  properties:
                    master:
                      description: The pod that accepts the shard's writes.
                      nullable: true
                      type: string
                    repair:
                      description: The attempts to repair the shard, until one has worked.
                      nullable: true
                      properties:
                        count:
                          description: The number of attempts so far.
                          format: int32
                          type: integer
                        last:
                          description: The time of the last attempt.
                          format: date-time
                          type: string
                      required:
                      - count
                      - last
                      type: object
                    shard:
                      description: The number of the shard.
                      format: int32
                      type: integer
                    slots:
                      default: ""
                      description: The shard's hash slots, such as 0-99,200-299.
                      type: string
                  required:
                  - shard
                  type: object
                type: array
              slotsToMove:
                description: While resharding, how many slots are left to move.
                format: int32
                nullable: true
                type: integer
              updatedAt:
                description: When this status last changed.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: RedisCluster
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.masterSelector
        specReplicasPath: .spec.shards
        statusReplicasPath: .status.currentShards
      status: {}
