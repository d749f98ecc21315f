#!/bin/sh
# One pod of the baseline: Redis and a Sentinel as the usual charts run them, announced under a Service of the pod's own.
# ADDRESSES lists those Services by ordinal, HOOK is `failover`, `pause` or `none`, and DOWN_AFTER is in milliseconds.
set -eu
me=$(echo "$ADDRESSES" | cut -d' ' -f$(($(hostname | sed 's/.*-//') + 1)))

named_by() { timeout 1 redis-cli -h "$1" -p 26379 SENTINEL GET-MASTER-ADDR-BY-NAME main 2>/dev/null | head -1; }
is_master() { redis-cli ROLE 2>/dev/null | head -1 | grep -qx master; }
is_named() { [ "$(named_by 127.0.0.1)" = "$me" ]; }
master() {
  for address in $ADDRESSES; do
    [ "$address" = "$me" ] || ! named_by "$address" | grep . || return 0
  done
  echo "${ADDRESSES%% *}"
}
# wait_while CHECK SECONDS
wait_while() { for _ in $(seq $(($2 * 10))); do "$1" || return 0; sleep 0.1; done; }
serve() {
  master=$(master)
  if [ "$master" = "$me" ]; then set --; else set -- --replicaof "$master" 6379; fi
  exec redis-server --dir /tmp --save '' --protected-mode no --repl-diskless-sync-delay 0 --repl-backlog-size 10mb \
    --replica-announce-ip "$me" --pidfile /tmp/redis.pid "$@"
}

case $1 in
  redis)
    [ "$HOOK" = none ] || serve
    # A server that has crashed stays away until it is replaced. Back at once, it would be the master with no data.
    while :; do
      (serve) || true
      while [ "$(master)" = "$me" ]; do sleep 1; done
    done ;;
  sentinel)
    cat >/tmp/sentinel.conf <<END
sentinel myid $(hostname | sha1sum | cut -c1-40)
sentinel announce-ip $me
sentinel monitor main $(master) 6379 2
sentinel down-after-milliseconds main $DOWN_AFTER
sentinel failover-timeout main 3000
sentinel parallel-syncs main 2
END
    exec redis-server /tmp/sentinel.conf --sentinel ;;
  redis-ready) is_master || redis-cli INFO replication | grep -q master_link_status:up ;;
  sentinel-ready) redis-cli -p 26379 PING ;;
  *-stop)
    [ "$HOOK" != none ] || exit 0
    if [ "$1" = redis-stop ] && is_master; then
      [ "$HOOK" = failover ] || redis-cli CLIENT PAUSE 22000 WRITE
      redis-cli -p 26379 SENTINEL FAILOVER main
    fi
    if [ "$HOOK" = failover ]; then wait_while is_master 30; else wait_while is_named 20; fi
    # The Sentinel must outlast the hook of its server.
    [ "$1" = redis-stop ] || sleep 1 ;;
esac
