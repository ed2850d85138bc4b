#!/bin/bash
# The scenarios' steps as a careful kubectl user would write them: steps.sh SCENARIO NAMESPACE NODE...
# The manifests are in the working folder. kubectl and its kubeconfig come from the environment.
set -euo pipefail
scenario=$1 namespace=$2
shift 2
nodes=("$@")

k() { "$KUBECTL" --namespace "$namespace" "$@"; }
await() { k wait --timeout=5m "$@"; }
evict() { k create --raw "/api/v1/namespaces/$namespace/pods/$1/eviction" -f "evict-$1.json"; }

# Runs a function on each argument at once, and fails if any does.
each() {
  local work=$1 jobs=()
  shift
  for item; do "$work" "$item" & jobs+=($!); done
  for job in "${jobs[@]}"; do wait "$job"; done
}

insist() { for _ in {1..300}; do evict "$1" && return; sleep 0.2; done; return 1; }

# A kubelet's list has no watch.
lists() {
  local answer
  for _ in {1..300}; do
    answer=$(k get --raw "/api/v1/nodes/$2/proxy/runningpods/")
    [ "$(grep -o "\"namespace\":\"$namespace\"" <<<"$answer" | wc -l)" = "$1" ] && return
    sleep 0.2
  done
  return 1
}
lists_all() { lists 10 "$1"; }
lists_none() { lists 0 "$1"; }

k create -f namespace.json
await --for=create serviceaccount/default
k create -f workload.json

case $scenario in
concurrent-evictions)
  await --for=condition=Ready pods --all
  k create -f budget.json
  await --for=jsonpath='{.status.disruptionsAllowed}'=10 pdb/budget
  each insist pod-{1..10}
  await --for=delete pods --all
  ;;
terminal-pod-eviction)
  await --for=jsonpath='{.status.phase}'=Succeeded pod/finished-1
  await --for=condition=Ready pod/ready-1
  k create -f budget.json
  await --for=jsonpath='{.status.currentHealthy}'=1 pdb/budget
  insist finished-1
  refusal=$(evict ready-1 2>&1) && exit 1
  [[ $refusal == *"disruption budget"* ]]
  await --for=delete pod/finished-1
  budget=$(k get pdb/budget -o jsonpath='{.status.disruptedPods}')
  [ -z "$budget" ]
  ;;
kubelet-pod-cleanup)
  await --for=jsonpath='{.status.readyReplicas}'=7 rc "${nodes[@]/#node/plain}"
  await --for=jsonpath='{.status.readyReplicas}'=3 rc "${nodes[@]/#node/probed}"
  each lists_all "${nodes[@]}"
  k delete rc --all --wait=false
  await --for=delete pods --all
  each lists_none "${nodes[@]}"
  ;;
esac
