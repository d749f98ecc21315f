# The fields of one Service. ../fields.rs explains the keys of a case.
# $field is the Service's section of the spec, $object its name, and $start a spec in which it is a ClusterIP.

- spec: $start
  cases:
    - {field: $field.annotations, value: {team: shop}, object: services/$object, at: /metadata/annotations/team, to: shop}
    - {field: $field.labels, value: {team: shop}, object: services/$object, at: /metadata/labels/team, to: shop}
    - {field: $field.internalTrafficPolicy, value: Local,
       object: services/$object, at: /spec/internalTrafficPolicy, from: Cluster}
    - {field: $field.ipFamilies, value: [IPv4, IPv6], object: services/$object, at: /spec/ipFamilies, from: [IPv4]}
    - {field: $field.ipFamilyPolicy, value: PreferDualStack,
       object: services/$object, at: /spec/ipFamilyPolicy, from: RequireDualStack}
    - {field: $field.type, value: LoadBalancer, object: services/$object, at: /spec/type, from: ClusterIP}
    - {field: $field.loadBalancerSourceRanges, value: [10.0.0.0/8],
       object: services/$object, at: /spec/loadBalancerSourceRanges}
    - {field: $field.externalTrafficPolicy, value: Local,
       object: services/$object, at: /spec/externalTrafficPolicy, from: Cluster}
    - {field: $field.loadBalancerClass, value: example.com/inner, immutable: true,
       object: services/$object, at: /spec/loadBalancerClass}
    - {field: $field.nodePort, value: $port, object: services/$object, at: /spec/ports/0/nodePort, from: other}
