# What `npm run package` uses where there is no seatrial.yaml. It is never deployed: `seatrial init` writes your own.
schedule: cron(0 4 * * ? *)
timezone: Europe/Berlin
stack: { name: seatrial-example, region: eu-west-1 }
alerts: { email: [platform@example.com] }
clusters:
  - name: staging
    eks: { name: staging, region: eu-west-1 }
    allow: [kubelet-api, restart, remove-node]
    nodes: pool=canary
  - name: on-prem
    kubeconfig: { secret: seatrial/on-prem }
    image: registry.example.com/busybox:1.37
    scenarios: [concurrent-evictions, kubelet-pod-cleanup]
    params: { kubelet-pod-cleanup: { deadline: 90s } }
