# Expressions with their outcomes, on the creation of a Redis with this spec in a namespace with the label team=shop.
# The unit tests hold our rules to them, and the API tier a real ValidatingAdmissionPolicy too.
spec:
  paused: true
  replicas: 4
  image: docker.io/valkey/valkey:9.1
  storage: {size: 10Gi, storageClassName: fast}
  resources: {limits: {memory: 1536Mi, cpu: 2}, requests: {cpu: 250m}}
  config: {maxmemory-policy: noeviction, hz: 20}
  users:
    - {name: shop, rules: "~shop:* +@read +@write"}
    - {name: audit, rules: "~* +@read"}

areTrue:
  # Variables
  - object.kind == 'Redis' && object.apiVersion == 'redisop.dev/v1alpha1' && object.metadata.name == 'cache'
  - object.spec.sentinel.masterName == 'redismaster'
  - oldObject == null
  - object.metadata.namespace == namespaceObject.metadata.name
  - namespaceObject.metadata.labels.team == 'shop'
  - namespaceObject.metadata.labels['kubernetes.io/metadata.name'] == namespaceObject.metadata.name
  - "!has(namespaceObject.metadata.annotations)"
  # Presence and optionals
  - has(object.spec.storage) && !has(object.spec.backup)
  - "'hz' in object.spec.config && !('port' in object.spec.config)"
  - object.spec.?backup.?url.orValue('none') == 'none'
  - object.spec.?backup.url.orValue('none') == 'none'
  - object.spec.config[?'hz'] == optional.of(20)
  - "!object.spec.users[?5].hasValue()"
  - object.spec.?backup.or(object.spec.?storage).value().size == '10Gi'
  - object.spec.?replicas.optMap(n, n * 2).value() == 8
  - "!object.spec.?replicas.optFlatMap(n, optional.ofNonZeroValue(n - 4)).hasValue()"
  - size([?object.spec.?backup, ?object.spec.?storage]) == 1
  - object.spec.users.first().value().name == 'shop' && object.spec.users.last().value().name == 'audit'
  # Errors that the other side of an operator makes irrelevant
  - object.spec.backup.keep > 1 || true
  - "!(object.spec.backup.keep > 1 && false)"
  - "[0, 1].exists(n, 1 / n == 1)"
  # Numbers
  - object.spec.replicas == 4.0 && object.spec.replicas < 4.5 && object.spec.replicas >= 4u
  - object.spec.replicas % 3 == 1 && object.spec.replicas / 3 == 1 && -object.spec.replicas == -4
  - int('12') + int(2.9) == 14 && string(object.spec.replicas) == '4' && double(object.spec.replicas) == 4.0
  - type(object.spec.resources.limits.cpu) == int && type(object.spec.image) == string
  - object.spec.replicas != '4'
  # Quantities
  - quantity(object.spec.storage.size).isGreaterThan(quantity('10G'))
  - quantity(object.spec.resources.limits.memory) == quantity('1.5Gi')
  - quantity(string(object.spec.resources.limits.cpu)).compareTo(quantity('2000m')) == 0
  - quantity(object.spec.resources.requests.cpu).isLessThan(quantity('0.3'))
  - quantity('1Gi').add(quantity('1Mi')).sub(1).add(2).asInteger() == 1074790401
  - quantity('250m').asApproximateFloat() == 0.25 && !quantity('250m').isInteger() && quantity('5k').isInteger()
  - quantity('1n').isLessThan(quantity('2n')) && quantity('-1').isLessThan(quantity('0'))
  - sign(quantity('1').sub(2)) == -1
  - isQuantity('1e3') && isQuantity('+1') && !isQuantity('1GB') && !isQuantity('200K') && !isQuantity('')
  # Text
  - object.spec.image.startsWith('docker.io/') && object.spec.image.endsWith(':9.1') && object.spec.image.contains('/val')
  - object.spec.image.split('/') == ['docker.io', 'valkey', 'valkey:9.1'] && 'a,b,c'.split(',', 2) == ['a', 'b,c']
  - object.spec.image.substring(object.spec.image.lastIndexOf(':') + 1) == '9.1'
  - "'größe'.size() == 5 && 'größe'.indexOf('e') == 4 && 'größe'.charAt(2) == 'ö' && 'größe'.substring(2, 4) == 'öß'"
  - "' Ab '.trim().lowerAscii() == 'ab' && 'aö'.upperAscii() == 'Aö'"
  - "'aaa'.replace('a', 'b', 2) == 'bba' && ['a', 'b'].join('-') == 'a-b' && ['a', 'b'].join() == 'ab'"
  - "'%s has %d'.format(['it', 4]) == 'it has 4' && strings.quote('a') == '\"a\"'"
  - object.spec.image.matches('^docker\\.io/(redis|valkey/valkey):\\d+(\\.\\d+){0,2}$') && 'ABC'.matches('(?i)b')
  - "!'ö'.matches('\\\\w') && 'ö'.matches('^.$') && 'a1'.matches('^[[:alnum:]]{1,253}$')"
  - object.spec.image.find('[0-9.]+$') == '9.1' && 'a'.find('b') == ''
  - "'1 22 3'.findAll('[0-9]+') == ['1', '22', '3'] && '1 22 3'.findAll('[0-9]+', 2) == ['1', '22']"
  # Lists and maps
  - object.spec.storage.storageClassName in ['fast', 'slow']
  - object.spec.users.all(u, u.rules.contains('+@read')) && object.spec.users.exists_one(u, u.name == 'shop')
  - object.spec.users.filter(u, u.rules.contains('~*')).map(u, u.name) == ['audit']
  - object.spec.users.map(u, u.name != 'shop', size(u.name)) == [5]
  - object.spec.config.all(name, name.lowerAscii() == name) && size(object.spec.config) == 2
  - object.spec.config.exists(name, value, name == 'hz' && value == 20)
  - "object.spec.users.transformList(index, u, index) == [0, 1] && {'a': 1}.transformMap(k, v, v + 1) == {'a': 2}"
  - "[1, 2, 2].isSorted() && !['b', 'a'].isSorted() && [1, 2].sum() == 3 && [0.5, 1.0].sum() == 1.5"
  - "[2, 1, 3].min() == 1 && ['a', 'c'].max() == 'c' && [1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2"
  - "[1].indexOf(2) == -1 && [1].filter(n, n > 1).sum() == 0"
  - sets.contains(['shop', 'audit', 'x'], object.spec.users.map(u, u.name)) && !sets.intersects([1], [2])
  - sets.equivalent([1, 1, 2], [2, 1])
  # Time and addresses
  - duration('90m') > duration('1h') && timestamp('2027-03-01T00:00:00Z') + duration('24h') == timestamp('2027-03-02T00:00:00Z')
  - cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && cidr('10.0.0.0/8').containsIP(ip('10.1.2.3')) && !isIP('host')

areFalse:
  - object.spec.replicas <= 3
  - object.spec.config['maxmemory-policy'] == 'allkeys-lru'
  - has(object.spec.backup) && object.spec.backup.keep > 1
  - object.spec.?tls.?enabled.orValue(false) == true
  - object.spec.users.all(u, u.rules.matches('^~[a-z]+:'))
  - quantity(object.spec.storage.size).isLessThan(quantity('10Gi'))

# Each has a phrase of our explanation.
fail:
  object.spec.backup.keep > 1: there is no field or key "backup"
  has(object.spec.backup.url): there is no field or key "backup"
  object.spec.config['port'] == 1: there is no field or key "port"
  object.spec.users[2].name == 'a': past the end
  oldObject.spec.replicas == 4: ""
  object.spec.image > 3: "> cannot take (string, int)"
  object.spec.replicas / (object.spec.replicas - 4) == 1: divides by zero
  object.spec.replicas * 9223372036854775807 > 0: too large
  quantity(object.spec.resources.limits.cpu).isInteger(): quantity cannot take (int)
  quantity(object.spec.image).isInteger(): quantity() cannot use
  quantity(object.spec.resources.requests.cpu).asInteger() == 0: asInteger() cannot use
  int(object.spec.image) == 1: int() cannot use
  object.spec.?backup.value() == 1: value() cannot use
  object.spec.users.filter(u, false).map(u, size(u.name)).min() == 1: min() cannot use
