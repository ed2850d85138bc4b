scenarioFiles: [web-eviction.ts]
clusters:
  - name: staging
    eks: { name: staging, region: eu-west-1 }
